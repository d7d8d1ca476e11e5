"""Nothing of the user's is in reach, but for programs, skills, and settings with no credentials."""

import os
import tomllib

import pytest

from owners.workspace.sandbox import dotfiles, variables
from tests.support.sandbox import git, make_repository, plant

CANARY = "canary0123456789"
SECRET_FILES = """
    .ssh/id_ed25519 .aws/credentials .netrc .git-credentials .bashrc .bash_history .pypirc
    .config/gh/hosts.yml .codex/auth.json .claude/.credentials.json .claude/settings.json
    .local/share/opencode/auth.json .local/share/keyrings/login.keyring .creche/creds.json
    .local/share/uv/credentials/credentials.toml .cargo/credentials.toml .m2/settings.xml
    .gradle/gradle.properties .nvm/versions/node/v22/etc/npmrc .local/bin/.env bin/deploy.pem
    .pyenv/token miniconda3/.condarc go/src/private/.env other/.env other/bin/.secrets/a
    other/lib/private.rb
    Documents/taxes.txt creche-backup/creds.json snap/firefox/cookies.sqlite
""".split()  # noqa: SIM905
SETTINGS = {
    ".npmrc": f"registry=https://npm.example/\n//npm.example/:_authToken={CANARY}\n# {CANARY}\n",
    ".config/pip/pip.conf": f"\ufeff[global]\r\nindex-url = https://me:{CANARY}@pip.example/s\r\n",
    ".cargo/config.toml": f'[registries.a]\nindex = "https://a.example"\ntoken = "{CANARY}"\n',
    ".config/mise/config.toml": f'[env]\nDB = "{CANARY}"\n[tools]\nnode = "22"\n',
    ".gitconfig": (
        f'[user]\nname = A "B"\nemail = a@example.com\n[github]\noauth = {CANARY}\n'
        f'[url "https://{CANARY}@example.com"]\ninsteadOf = x\n[core]\nexcludesFile = ~/.ignore\n'
        '[includeIf "gitdir:~/work/"]\npath = .work\n'
    ),
    ".work": "[user]\nemail = a@work.example\n",
    ".ignore": "*.scratch\n",
}


def needing(part):
    """A program that finds the rest of its installation from where it really is."""
    return f'#!/bin/sh\ncat "$(dirname "$(readlink -f "$0")")/{part}"'


@pytest.fixture
def lived_in(home, workspace, user_home, monkeypatch):
    node, pipx = ".nvm/versions/node/v22", ".local/share/pipx/venvs/tool"
    uv, mise = ".local/share/uv/python/cpython-3", ".local/share/mise/installs/zig/1"
    programs = {
        ".pyenv/shims/in-pyenv": f"#!/bin/sh\ncat {user_home}/.pyenv/versions/3/lib/a",
        ".pyenv/versions/3/lib/a": "pyenv ",
        f"{node}/bin/in-nvm": user_home / node / "lib/node_modules/a/cli",
        f"{node}/lib/node_modules/a/cli": needing("../b/index"),
        f"{node}/lib/node_modules/b/index": "nvm ",
        ".cargo/bin/in-rustup": "#!/bin/sh\ncat ~/.rustup/toolchains/stable/lib/a",
        ".rustup/toolchains/stable/lib/a": "rustup ",
        ".local/share/mise/shims/in-mise": f"#!/bin/sh\ncat ~/{mise}/a",
        f"{mise}/a": "mise ",
        ".local/bin/in-pipx": user_home / pipx / "bin/tool",
        f"{pipx}/bin/tool": f"#!/bin/sh\nexec {user_home}/{pipx}/bin/python",
        f"{pipx}/bin/python": user_home / "built/bin/python3",
        "built/bin/python3": needing("../lib/a"),
        "built/lib/a": "pipx ",
        "work/.venv/bin/python": user_home / uv / "bin/python3",
        f"{uv}/bin/python3": needing("../lib/a"),
        f"{uv}/lib/a": "uv ",
        "miniconda3/bin/in-conda": needing("../ssl/a"),
        "miniconda3/conda-meta/history": "",
        "miniconda3/ssl/a": "conda ",
        "bin/in-dotfiles": user_home / "other/script",
        "other/script": "#!/bin/sh\nprintf 'link '",
        "bin/no-program": user_home / ".netrc",
        "work/bin/planted": user_home / ".ssh/id_ed25519",
        ".claude/skills/pdf": user_home / "checkouts/pdf",
        "checkouts/pdf/SKILL.md": "skill",
    }
    plant(user_home, dict.fromkeys(SECRET_FILES, CANARY) | SETTINGS | programs)
    on_path = f""".pyenv/shims {node}/bin .cargo/bin .local/share/mise/shims .local/bin bin go/bin
        miniconda3/bin other/bin work/bin ."""
    path = [os.path.normpath(user_home / each) for each in on_path.split()]
    monkeypatch.setenv("PATH", ":".join([*path, os.defpath]))
    for name in ("RUSTUP_HOME", "NVM_DIR", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("GH_TOKEN", CANARY)
    monkeypatch.setenv("DATABASE_URL", f"postgres://me:{CANARY}@db.example/app")
    monkeypatch.setenv("PIP_INDEX_URL", f"https://me:{CANARY}@pip.example/s")


@pytest.mark.parametrize("place", ["work", ".", ".."], ids=["project", "home", "above the home"])
async def test_no_tool_finds_a_canary(lived_in, either, user_home, workspace, place):
    remote = f"https://me:{CANARY}@example.com/a"
    git(make_repository(user_home / "other"), "remote", "add", "origin", remote)
    paths = [str(user_home / name) for name in (*SECRET_FILES, *SETTINGS)]
    async with either.open((user_home / place).resolve()) as session:
        temp = "$TMPDIR" * (place != "..")  # That workspace is in there, with other tests' homes.
        search = f"grep -Rs -D skip canary0 {user_home} ~ {temp} /proc/*/environ; env"
        said = [await session.run("shell", command=f"{search}; cat {' '.join(paths)}")]
        read = f"for path in {paths}:\n  try: print(open(path).read())\n  except OSError: pass"
        said.append(await session.run("python", code=read))
        said += [await session.run("read", path=path) for path in paths]
        said += [await session.run("edit", path=path, old="canary1", new="") for path in paths]
        await session.run("shell", command=f"cd {user_home}; echo >> .bashrc; echo > .bash_login")
    assert "GH_TOKEN" in said[0].output and said[1].status == "ok"
    assert [each.output for each in said if CANARY in each.output] == []
    assert (user_home / ".bashrc").read_text() == CANARY
    assert not (user_home / ".bash_login").exists()


async def test_programs_skills_and_settings_come_through_read_only(lived_in, either, workspace):
    make_repository(workspace)
    async with either.open() as session:
        programs = "in-pyenv; in-nvm; in-rustup; in-mise; in-pipx; python; in-conda; in-dotfiles"
        output = await session.ok("shell", command=f"{programs}; cat ~/.claude/skills/pdf/*")
        assert output == "pyenv nvm rustup mise pipx uv conda link skill"
        await session.error("shell", command="touch ~/.rustup/toolchains/stable/new")
        await session.error("shell", command="echo >> $(command -v in-conda)")
        await session.ok("shell", command="mkdir -p ~/.rustup/toolchains/nightly ~/.cargo/bin")
        settings = "cat ~/.npmrc ~/.config/pip/pip.conf; echo $PIP_INDEX_URL"
        asking = "git var GIT_AUTHOR_IDENT | cut -d'>' -f1; git check-ignore a.scratch"
        assert (await session.ok("shell", command=f"{settings}; {asking}")).splitlines() == [
            "registry=https://npm.example/",
            "[global]",
            "index-url = https://pip.example/s",
            "https://pip.example/s",
            "A B <a@work.example",
            "a.scratch",
        ]


async def test_furnishing_writes_nothing_of_the_users_through_a_link(box, user_home):
    plant(user_home, {".config/pip/pip.conf": f"[global]\npassword = {CANARY}\n"})
    box.set(sandbox_writable=["~/.config"])
    async with box.open() as session:
        await session.ok("shell", command="touch ~/.config/made")
    assert CANARY in (user_home / ".config/pip/pip.conf").read_text()
    assert sorted(os.listdir(user_home / ".config")) == ["made", "pip"]
    box.set(sandbox_writable=None)
    async with box.open() as session:
        assert await session.ok("shell", command="cat ~/.config/pip/pip.conf") == "[global]\n"


def test_settings_keep_their_form_and_lose_all_that_is_not_about_an_index():
    kept = dotfiles.without_credentials(
        f'unknown = [\n  "{CANARY}",\n]\nextra-index-url = [\n  "https://{CANARY}@a.example",\n]\n'
        f'[[index]]\n  url = "https://b.example/s" # {CANARY}\n  password = "{CANARY}"\n'
    )
    assert tomllib.loads(kept) == {
        "extra-index-url": ["https://a.example"],
        "index": [{"url": "https://b.example/s"}],
    }
    conda = f"channels:\n  - https://c.example/t/{CANARY}/ours\nproxy_servers:\n  http: {CANARY}\n"
    assert dotfiles.without_credentials(conda) == "channels:\n  - https://c.example/ours\n"
    yarn = f"npmRegistries:\n  //a.example:\n    npmAuthToken: {CANARY}\n"
    assert dotfiles.without_credentials(yarn) == ""


@pytest.mark.parametrize(
    ("name", "value", "passes"),
    [
        ("GH_TOKEN", "anything", False),
        ("DATABASE_URL", "postgres://me:hunter2@db/app", False),
        ("CONNECTION", "Server=db;Password=hunter2", False),
        ("MINE", "ghp_0123456789abcdefghij", False),
        ("DATABASE_URL", "postgres://me@db/app", True),
        ("PATH", "/home/me/.keys:/bin", True),
        ("HTTPS_PROXY", "http://me:hunter2@proxy:3128", True),
    ],
)
def test_a_variable_is_withheld_for_its_name_or_its_value(name, value, passes):
    assert variables.without_secrets({name: value}, ()) == ({name: value} if passes else {})
