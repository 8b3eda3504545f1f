"""One result, shown as terminal text, Markdown, JSON, JUnit and HTML."""
