"""The flags that override the reader's guesses, and what it has concluded about one file."""

import codecs
from dataclasses import dataclass, field

from oddsmith.errors import OptionError, check_choice, check_number


@dataclass(frozen=True, slots=True)
class Settings:
    """None means: work it out."""

    encoding: str | None = None
    delimiter: str | None = None
    quote: str = '"'  # or "none"
    sheet: str | int | None = None
    header: int | None = None  # its row, counted from 1; 0 for none
    footer: int | None = None  # how many rows at the end are not data
    decimal: str | None = None
    dates: str | None = None
    case: str | None = None
    na: tuple[str, ...] | None = None

    def __post_init__(self) -> None:
        choices = {
            "decimal": (".", ","),
            "dates": ("dmy", "mdy", "ymd", "none"),
            "case": ("merge", "keep"),
        }
        for option, allowed in choices.items():
            if getattr(self, option) is not None:
                check_choice(option, getattr(self, option), allowed)
        check_choice("quote", self.quote, ('"', "'", "none"))
        for option in ("header", "footer"):
            if getattr(self, option) is not None:
                check_number(option, getattr(self, option), 0, 900, whole=True)
        mark = self.delimiter
        if mark is not None and (
            len(mark) != 1 or not mark.isascii() or mark in "\r\n\0" + self.quote[:1].strip("n")
        ):
            raise OptionError("delimiter must be one character, 'tab' or 'space'.")
        try:
            "".encode(codecs.lookup(self.encoding or "utf-8").name)
        except (LookupError, ValueError):
            raise OptionError(
                f"There is no encoding {self.encoding!r}. Try utf-8 or cp949."
            ) from None


@dataclass(slots=True)
class Context:
    """Shared by the batches of one source, so that they are all read alike."""

    settings: Settings = field(default_factory=Settings)
    is_file: bool = False
    typed: bool = True  # whether the source tells numbers from text
    delimiter: str = ""
    decimals: set[str] = field(default_factory=set)  # the marks that some column has proved
    spellings: dict[str, str] = field(default_factory=dict)  # by column: its mark, or date order
    percentages: set[str] = field(default_factory=set)  # columns written as 5%, read as 0.05
    notes: list[str] = field(default_factory=list)

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)
