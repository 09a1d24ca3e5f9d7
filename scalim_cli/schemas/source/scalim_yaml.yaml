title: scalim project file
description: "`scalim.yaml` marks a project's root and names the folders that demands may import from."
type: object
additionalProperties: true
properties:
  yaml_dsl:
    type: object
    description: Settings for the project's YAML files.
    properties:
      import_roots:
        type: array
        description: Folders that hold fragments.
        items:
          type: object
          required: [path]
          properties:
            path: {$ref: demand.text, description: An existing folder inside the project.}
            alias: {$ref: alias, description: "Enables `NAME:/x.yaml` in `imports`, or `@/x.yaml` if it is `\"@\"`."}
      lsp: {type: object, description: Any mapping. Only editors read it.}

definitions:
  alias:
    type: string
    pattern: ^(@|[A-Za-z_][A-Za-z0-9_]*)$
    patternErrorMessage: use "@", or ASCII letters, digits and _
