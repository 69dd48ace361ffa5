"""Lists, pages and dialogs, which any screen can use."""
