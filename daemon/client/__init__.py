"""A blocking client of the daemon. It has no way in but the API and the home folder's record.

Each layer stands on the one before: `transport` makes one request, `link` finds the daemon and
retries, `api` names the operations, `watch` follows a session, and `narrator` tells it once.
`family` follows a session together with its descendants, `paging` reads collections, `editing`
changes the settings, and `resources` other documents. `auth` and `approvals` name their own
operations.
"""
