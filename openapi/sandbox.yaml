# All of this is creche's addition to the protocol: capability `sandbox`.
paths:
  /sessions/{session_id}/sandbox:
    get:
      operationId: getSandbox
      tags: [policy]
      summary: Read how a session's tools are confined
      parameters:
        - $ref: "#/components/parameters/SessionID"
      responses:
        "200":
          description: Its grants are in its policy.
          headers:
            Cache-Control: {$ref: "#/components/headers/NoStore"}
          content:
            application/json: {schema: {$ref: "#/components/schemas/Sandbox"}}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "405": {$ref: "#/components/responses/MethodNotAllowed"}
        "406": {$ref: "#/components/responses/NotAcceptable"}
        "409": {$ref: "#/components/responses/Conflict"}
        "431": {$ref: "#/components/responses/HeadTooLarge"}
        "500": {$ref: "#/components/responses/InternalError"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /sessions/{session_id}/sandbox/encounters:
    get:
      operationId: listEncounters
      tags: [policy]
      summary: List the hosts that a session contacted, and what it was refused
      parameters:
        - $ref: "#/components/parameters/SessionID"
        - $ref: "#/components/parameters/Limit"
        - $ref: "#/components/parameters/Next"
      responses:
        "200":
          description: One page, newest first. Each thing is listed once for each turn.
          headers:
            Cache-Control: {$ref: "#/components/headers/NoStore"}
          content:
            application/json: {schema: {$ref: "#/components/schemas/EncounterPage"}}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "405": {$ref: "#/components/responses/MethodNotAllowed"}
        "406": {$ref: "#/components/responses/NotAcceptable"}
        "431": {$ref: "#/components/responses/HeadTooLarge"}
        "500": {$ref: "#/components/responses/InternalError"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /sessions/{session_id}/sandbox/ports/{port}:
    put:
      operationId: forwardPort
      tags: [policy]
      summary: Offer a port of the sandbox's on the daemon's loopback
      parameters:
        - $ref: "#/components/parameters/SessionID"
        - $ref: "#/components/parameters/SandboxPort"
      responses:
        "200":
          description: It lasts as long as the kernel. To repeat it changes nothing.
          headers:
            Cache-Control: {$ref: "#/components/headers/NoStore"}
          content:
            application/json: {schema: {$ref: "#/components/schemas/Forward"}}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "405": {$ref: "#/components/responses/MethodNotAllowed"}
        "406": {$ref: "#/components/responses/NotAcceptable"}
        "409": {$ref: "#/components/responses/Conflict"}
        "431": {$ref: "#/components/responses/HeadTooLarge"}
        "500": {$ref: "#/components/responses/InternalError"}
        "503": {$ref: "#/components/responses/Unavailable"}
    delete:
      operationId: endForward
      tags: [policy]
      summary: Stop offering it
      parameters:
        - $ref: "#/components/parameters/SessionID"
        - $ref: "#/components/parameters/SandboxPort"
      responses:
        "200":
          description: It is not forwarded.
          headers:
            Cache-Control: {$ref: "#/components/headers/NoStore"}
          content:
            application/json: {schema: {$ref: "#/components/schemas/Forward"}}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "405": {$ref: "#/components/responses/MethodNotAllowed"}
        "406": {$ref: "#/components/responses/NotAcceptable"}
        "409": {$ref: "#/components/responses/Conflict"}
        "431": {$ref: "#/components/responses/HeadTooLarge"}
        "500": {$ref: "#/components/responses/InternalError"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /sandbox/homes:
    get:
      operationId: listHomes
      tags: [policy]
      summary: List the agents' home folders, one for each project
      parameters:
        - $ref: "#/components/parameters/Limit"
        - $ref: "#/components/parameters/Next"
      responses:
        "200":
          description: One page.
          headers:
            Cache-Control: {$ref: "#/components/headers/NoStore"}
          content:
            application/json: {schema: {$ref: "#/components/schemas/AgentHomePage"}}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "405": {$ref: "#/components/responses/MethodNotAllowed"}
        "406": {$ref: "#/components/responses/NotAcceptable"}
        "431": {$ref: "#/components/responses/HeadTooLarge"}
        "500": {$ref: "#/components/responses/InternalError"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /sandbox/homes/{home_id}:
    delete:
      operationId: clearHome
      tags: [policy]
      summary: Delete one, with all that was installed or cached in it
      description: >-
        Idle kernels that use it are ended. While one is at work, the answer is 409 `home_in_use`.
      parameters:
        - $ref: "#/components/parameters/HomeID"
      responses:
        "200":
          description: It is gone.
          headers:
            Cache-Control: {$ref: "#/components/headers/NoStore"}
          content:
            application/json: {schema: {$ref: "#/components/schemas/ClearedHome"}}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "405": {$ref: "#/components/responses/MethodNotAllowed"}
        "406": {$ref: "#/components/responses/NotAcceptable"}
        "409": {$ref: "#/components/responses/Conflict"}
        "431": {$ref: "#/components/responses/HeadTooLarge"}
        "500": {$ref: "#/components/responses/InternalError"}
        "503": {$ref: "#/components/responses/Unavailable"}

components:
  parameters:
    SandboxPort:
      {name: port, in: path, required: true, schema: {$ref: "#/components/schemas/Port"}}
    HomeID:
      {name: home_id, in: path, required: true, schema: {$ref: "#/components/schemas/ID"}}

  schemas:
    Port: {type: integer, minimum: 1, maximum: 65535}
    Forward:
      type: object
      required: [port, local_port]
      properties:
        port: {$ref: "#/components/schemas/Port"}
        local_port: {anyOf: [{$ref: "#/components/schemas/Port"}, {type: "null"}]}
    Sandbox:
      type: object
      required: [confined_by, withheld_variables, forwards]
      properties:
        confined_by: {description: For a kernel that starts now., enum: [bubblewrap, landlock, null]}
        withheld_variables: {type: array, items: {type: string}}
        forwards: {type: array, maxItems: 16, items: {$ref: "#/components/schemas/Forward"}}
    Encounter:
      type: object
      required: [turn_id, at, kind, name, refusal, grant]
      properties:
        turn_id:
          description: Null for what a background job did between turns.
          anyOf: [{$ref: "#/components/schemas/ID"}, {type: "null"}]
        at: {$ref: "#/components/schemas/Timestamp"}
        kind: {enum: [host, path, variable, git]}
        name: {type: string, maxLength: 4096}
        refusal: {description: Null for a host that was contacted., type: [string, "null"]}
        grant:
          description: The option of `creche policy` that would allow it, quoted for a shell.
          type: [string, "null"]
    EncounterPage:
      type: object
      required: [items, next]
      properties:
        items: {type: array, maxItems: 200, items: {$ref: "#/components/schemas/Encounter"}}
        next: {anyOf: [{$ref: "#/components/schemas/PageToken"}, {type: "null"}]}
    AgentHome:
      type: object
      required: [id, project, path, bytes, used_at]
      properties:
        id: {$ref: "#/components/schemas/ID"}
        project: {type: string}
        path: {description: What `~` is to the agent., type: string}
        bytes: {$ref: "#/components/schemas/Counter"}
        used_at: {anyOf: [{$ref: "#/components/schemas/Timestamp"}, {type: "null"}]}
    AgentHomePage:
      type: object
      required: [items, next]
      properties:
        items: {type: array, maxItems: 200, items: {$ref: "#/components/schemas/AgentHome"}}
        next: {anyOf: [{$ref: "#/components/schemas/PageToken"}, {type: "null"}]}
    ClearedHome:
      type: object
      required: [id]
      properties:
        id: {$ref: "#/components/schemas/ID"}
