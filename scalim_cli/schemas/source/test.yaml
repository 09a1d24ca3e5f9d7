title: scalim test
description: Cases that run one demand on a few made-up rows, and say what it must give.
type: object
required: [test]
properties:
  _templates: {description: Ignored. A home for YAML anchors.}
  test:
    type: object
    description: The demand and its cases.
    required: [demand, cases]
    properties:
      demand: {$ref: demand.text, description: "The demand file, from this file's folder."}
      cases: {type: array, minItems: 1, items: {$ref: test_case}, description: The cases. Each is run by itself.}

definitions:
  test_case:
    type: object
    required: [name]
    properties:
      name: {$ref: demand.text, description: What the case shows.}
      vars: {type: object, description: Values of the demand's variables.}
      today: {description: "The date that `today()` gives, such as 2025-03-31."}
      sources:
        type: object
        description: "Rows, or a file, in place of each source's loader. `main` is the main source."
        additionalProperties: {$ref: test_rows}
      expect:
        type: object
        description: "The rows of each output, or a CSV file of them. Give this or `fails`."
        additionalProperties: {$ref: test_rows}
      fails: {$ref: demand.text, description: "The run must fail, with this text in its message."}

  test_rows:
    anyOf: [{type: string}, {type: array, items: {type: object}}]
