"""One module for each kind of file. All give blocks of untyped cells to the same typing step."""
