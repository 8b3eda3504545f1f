"""Find the tests of a repository, and tell from their imports which of them call a model.

Nothing is run or imported: files are read as text, so the scan needs no key and no installed dependency.
"""
