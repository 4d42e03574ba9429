"""Text from users and commands, made safe to show."""


def printable(text: str) -> str:
    """Escape whatever a terminal or a log would not show as itself."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def option(name: str, value: str) -> str:
    """A command-line option as it would be typed in a shell."""
    plain = value.isascii() and all(char.isalnum() or char in "/._-:@+,=" for char in value)
    return f"{name} {value}" if plain else name + " '" + value.replace("'", "'\\''") + "'"
