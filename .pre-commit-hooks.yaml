# Both hooks search whole folders, as a change to a fragment can break a demand that did not change.
- id: scalim-validate
  name: scalim validate
  description: Check every scalim file, without importing code or opening data.
  language: python
  entry: scalim validate
  args: [.]
  types: [yaml]
  pass_filenames: false

- id: scalim-modelines
  name: scalim upsert-lsp-comment
  description: Give every scalim file its schema comment. Pass --schema-path, so that all machines agree.
  language: python
  entry: scalim upsert-lsp-comment
  args: [., --schema-path, schemas]
  types: [yaml]
  pass_filenames: false
