title: scalim workflow
description: Several demands, the order between them, and the files that they share.
type: object
required: [workflow]
x-hints:
  <<: &no_imports
    imports: &use_anchors imports are not expanded in a workflow; use YAML anchors under `_templates`
    $import: *use_anchors
  runs: &under_workflow put it under `workflow`
  resources: *under_workflow
  mail: *under_workflow
  main_source: this is a demand, not a workflow
properties:
  _templates: {description: Ignored. A home for YAML anchors.}
  workflow:
    type: object
    description: The runs and what they share.
    required: [runs]
    x-hints:
      <<: *no_imports
      options: &policy runtime options go in a policy file (--policy) or in flags
      max_concurrency: *policy
      failure_policy: *policy
      cache_pool: *policy
    properties:
      resources: {$ref: demand.resources, description: Files and books that any run may write. Each replaces a demand's of the same id.}
      runs: {type: array, minItems: 1, items: {$ref: run}, description: The runs. Their order here is the order of their writes.}
      mail: {$ref: demand.mail, description: "Messages about the outputs and files of any run."}

definitions:
  run:
    type: object
    required: [id, demand]
    x-hints:
      <<: *no_imports
      deps: use `depends_on`
      writes: &bind bind each output in the demand, with `to`
      write_to: *bind
      vars: use `init_vars`
    properties:
      id:
        type: string
        minLength: 1
        pattern: ^(?!__wf__)\s*\S[\s\S]*$
        patternErrorMessage: an id is not blank, and the prefix __wf__ is reserved
        description: A unique name for the run.
      demand: {$ref: demand.text, description: "The demand file, from this file's folder or from an alias: `@/x.yaml`, `NAME:/x.yaml`."}
      depends_on: {type: array, items: {type: string}, description: Runs that must finish first.}
      init_vars:
        type: object
        propertyNames: {$ref: demand.identifier}
        description: "Variables for this run alone. `{$ctx: {node, key}}` stands for a fact about an earlier run."
        additionalProperties: {$ref: run_variable}
      main_rows_from:
        type: object
        required: [run]
        description: Takes the main rows from another run instead of the demand's main loader.
        properties:
          run: {$ref: demand.text, description: A run that is named in `depends_on`.}

  run_variable:
    if: {required: [$ctx], type: object}
    then: {$ref: ctx}

  ctx:
    type: object
    properties:
      $ctx:
        type: object
        required: [node, key]
        description: A fact about a run that this one depends on, directly or not.
        properties:
          node: {$ref: demand.text, description: That run's id.}
          key: {enum: [total_rows, output_path, final_path, duration_secs], description: "Its main rows, its first output's path (for a Python loader, that of a staged copy), that output's final path, or its wall time."}
