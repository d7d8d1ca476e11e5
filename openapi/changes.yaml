# All of this is creche's addition to the protocol: capability `checkpoints`.
paths:
  /sessions/{session_id}/changes:
    get:
      operationId: getChanges
      tags: [changes]
      summary: List what a session has done to files, and not had undone
      description: >-
        A sub-agent that shares its parent's workspace has its parent's changes.
      parameters:
        - $ref: "#/components/parameters/SessionID"
        - $ref: "#/components/parameters/ChangesTurn"
        - $ref: "#/components/parameters/ChangesSince"
        - $ref: "#/components/parameters/ChangesPath"
      responses:
        "200":
          description: Paths are as from `root`.
          headers:
            Cache-Control: {$ref: "#/components/headers/NoStore"}
          content:
            application/json: {schema: {$ref: "#/components/schemas/Changes"}}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "405": {$ref: "#/components/responses/MethodNotAllowed"}
        "406": {$ref: "#/components/responses/NotAcceptable"}
        "409": {$ref: "#/components/responses/Conflict"}
        "410": {$ref: "#/components/responses/Gone"}
        "431": {$ref: "#/components/responses/HeadTooLarge"}
        "500": {$ref: "#/components/responses/InternalError"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /sessions/{session_id}/changes/patch:
    get:
      operationId: getPatch
      tags: [changes]
      summary: Read those changes as a patch for `git apply`
      description: >-
        It is up to 128 MiB, and need not be UTF-8.
      parameters:
        - $ref: "#/components/parameters/SessionID"
        - $ref: "#/components/parameters/ChangesTurn"
        - $ref: "#/components/parameters/ChangesSince"
        - $ref: "#/components/parameters/ChangesPath"
      responses:
        "200":
          description: It is empty if no file has changed.
          headers:
            Cache-Control: {$ref: "#/components/headers/NoStore"}
          content:
            text/x-diff: {}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "405": {$ref: "#/components/responses/MethodNotAllowed"}
        "406": {$ref: "#/components/responses/NotAcceptable"}
        "409": {$ref: "#/components/responses/Conflict"}
        "410": {$ref: "#/components/responses/Gone"}
        "431": {$ref: "#/components/responses/HeadTooLarge"}
        "500": {$ref: "#/components/responses/InternalError"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /sessions/{session_id}/undo/{restore_id}:
    put:
      operationId: undoChanges
      tags: [changes]
      summary: Take changes back
      description: >-
        A later edit is merged. If it cannot be, the answer is 409 `undo_conflict`. The other codes
        are `nothing_to_undo`, `session_busy` and `restore_failed`.
      parameters:
        - $ref: "#/components/parameters/SessionID"
        - $ref: "#/components/parameters/RestoreID"
      requestBody:
        required: false
        x-max-bytes: 1048576
        content:
          application/json: {schema: {$ref: "#/components/schemas/UndoRequest"}}
      responses:
        "200":
          description: It is done, whole. To repeat the ID gives the same answer, and does nothing.
          headers:
            Cache-Control: {$ref: "#/components/headers/NoStore"}
          content:
            application/json: {schema: {$ref: "#/components/schemas/Restored"}}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "405": {$ref: "#/components/responses/MethodNotAllowed"}
        "406": {$ref: "#/components/responses/NotAcceptable"}
        "409": {$ref: "#/components/responses/Conflict"}
        "410": {$ref: "#/components/responses/Gone"}
        "413": {$ref: "#/components/responses/ContentTooLarge"}
        "415": {$ref: "#/components/responses/UnsupportedMediaType"}
        "431": {$ref: "#/components/responses/HeadTooLarge"}
        "500": {$ref: "#/components/responses/InternalError"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /sessions/{session_id}/redo/{restore_id}:
    put:
      operationId: redoChanges
      tags: [changes]
      summary: Reverse the last undo that stands
      description: >-
        Refused as an undo is, with `redo_conflict` and `nothing_to_redo`.
      parameters:
        - $ref: "#/components/parameters/SessionID"
        - $ref: "#/components/parameters/RestoreID"
      responses:
        "200":
          description: It is done, whole. To repeat the ID gives the same answer, and does nothing.
          headers:
            Cache-Control: {$ref: "#/components/headers/NoStore"}
          content:
            application/json: {schema: {$ref: "#/components/schemas/Restored"}}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "405": {$ref: "#/components/responses/MethodNotAllowed"}
        "406": {$ref: "#/components/responses/NotAcceptable"}
        "409": {$ref: "#/components/responses/Conflict"}
        "410": {$ref: "#/components/responses/Gone"}
        "431": {$ref: "#/components/responses/HeadTooLarge"}
        "500": {$ref: "#/components/responses/InternalError"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /sessions/{session_id}/apply/{restore_id}:
    put:
      operationId: applyWorktree
      tags: [changes]
      summary: Merge a worktree's files into the folder that it was made from
      description: >-
        It brings what has changed since the last apply, and commits nothing. Refused as an undo is,
        with `apply_conflict` and `no_worktree`.
      parameters:
        - $ref: "#/components/parameters/SessionID"
        - $ref: "#/components/parameters/RestoreID"
      responses:
        "200":
          description: It is done, whole. To repeat the ID gives the same answer, and does nothing.
          headers:
            Cache-Control: {$ref: "#/components/headers/NoStore"}
          content:
            application/json: {schema: {$ref: "#/components/schemas/Restored"}}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "405": {$ref: "#/components/responses/MethodNotAllowed"}
        "406": {$ref: "#/components/responses/NotAcceptable"}
        "409": {$ref: "#/components/responses/Conflict"}
        "410": {$ref: "#/components/responses/Gone"}
        "431": {$ref: "#/components/responses/HeadTooLarge"}
        "500": {$ref: "#/components/responses/InternalError"}
        "503": {$ref: "#/components/responses/Unavailable"}
components:
  parameters:
    RestoreID:
      {name: restore_id, in: path, required: true, schema: {$ref: "#/components/schemas/UUIDv7"}}
    ChangesTurn:
      name: turn
      in: query
      description: Only this turn's. A session's turns are counted from 1.
      schema: {$ref: "#/components/schemas/Counter"}
    ChangesSince:
      name: since
      in: query
      description: Only of calls that began at this time or later, in Unix milliseconds.
      schema: {$ref: "#/components/schemas/Counter"}
    ChangesPath:
      {name: path, in: query, schema: {$ref: "#/components/schemas/ChangedPath"}}
  schemas:
    ChangedPath:
      description: A file or a folder. It is absolute, or as from the session's workspace.
      type: string
      minLength: 1
      maxLength: 4096
    UndoRequest:
      type: object
      additionalProperties: false
      properties:
        to:
          description: >-
            Go back to the end of this turn, so that 0 takes back all. By default only the last
            turn that changed files, or these paths, is taken back.
          $ref: "#/components/schemas/Counter"
        paths: {type: array, maxItems: 1000, items: {$ref: "#/components/schemas/ChangedPath"}}
        force:
          description: Also take back what has a `doubt`, and overwrite an edit that is in the way.
          type: boolean
    ChangedFiles:
      type: array
      maxItems: 2000
      items:
        type: object
        required: [path, status]
        properties:
          path: {description: Only for showing., type: string}
          status: {enum: [added, modified, deleted]}
          added: {description: Lines. It is null for a binary file., type: [integer, "null"]}
          removed: {type: [integer, "null"]}
          doubt: {description: Why it may be somebody else's doing., type: [string, "null"]}
    PathReasons:
      type: array
      maxItems: 100
      items:
        type: object
        required: [path, reason]
        properties:
          path: {type: string}
          reason: {type: string}
    Changes:
      type: object
      required: [session_id, root, file_count, added, removed, doubtful_count, files, repository,
        uncovered_count, uncovered, turns]
      properties:
        session_id: {$ref: "#/components/schemas/ID"}
        root: {description: "The top of the repository, or else the workspace.", type: string}
        file_count: {description: It can be more than `files` lists., type: integer}
        added: {type: integer}
        removed: {type: integer}
        doubtful_count: {type: integer}
        files: {$ref: "#/components/schemas/ChangedFiles"}
        repository: {$ref: "#/components/schemas/ChangedFiles"}
        uncovered_count: {description: How many of `uncovered` are known to have changed., type: integer}
        uncovered: {$ref: "#/components/schemas/PathReasons"}
        turns:
          description: The latest that changed anything, whatever the query.
          type: array
          maxItems: 500
          items:
            type: object
            required: [number, at, file_count, undone]
            properties:
              number: {type: integer}
              at: {$ref: "#/components/schemas/Timestamp"}
              file_count: {description: Of those that stand., type: integer}
              undone: {description: If only in part., type: boolean}
    Restored:
      type: object
      required: [session_id, root, file_count, files, repository, left]
      properties:
        session_id: {$ref: "#/components/schemas/ID"}
        root: {type: string}
        file_count: {type: integer}
        files: {$ref: "#/components/schemas/ChangedFiles"}
        repository: {$ref: "#/components/schemas/ChangedFiles"}
        left: {$ref: "#/components/schemas/PathReasons"}
        turns: {description: Of an undo or a redo., type: array, items: {type: integer}}
        position: {description: Where the first turn that was undone begins., type: integer}
        from: {description: The worktree that was applied., type: string}
