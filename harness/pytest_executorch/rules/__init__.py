"""Rules that hold a program against what was asked, and against its target."""
