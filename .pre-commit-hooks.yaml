- id: scalim-validate
  name: scalim validate
  description: Check every scalim file, without importing code or opening data.
  language: python
  entry: scalim validate
  # Whole folders, as a change to a fragment can break a demand that did not change.
  args: [.]
  # pre-commit does not count deleted files, and deleting a fragment breaks the demands that import it.
  always_run: true
  pass_filenames: false
