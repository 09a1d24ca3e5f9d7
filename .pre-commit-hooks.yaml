- id: scalim-validate
  name: scalim validate
  description: Check every scalim file, without importing code or opening data.
  language: python
  entry: scalim validate
  # Whole folders, as a change to a fragment can break a demand that did not change.
  args: [.]
  types: [yaml]
  pass_filenames: false
