"""Takes the parts that differ from run to run out of an error line."""

import re
from http import HTTPStatus

_DAYS_AND_MONTHS = "Mon|Tue|Wed|Thu|Fri|Sat|Sun|Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec"
_MASKS = [
    (re.compile(pattern), mask)
    for pattern, mask in (
        (r"[^\s'\"(\[<=,;]*[/\\][^\s'\")\]>,;]*[^\s'\")\]>,;:.]", "<path>"),
        (r"[\w.+-]+@[\w.-]*\w", "<n>"),
        (r"\b[\w-]+\.[a-z][a-z0-9]{1,6}\b(?![.(]\w)", "<path>"),
        (rf"\b(?:(?:{_DAYS_AND_MONTHS}),? +)+(?=\d)|(?<=\d )(?:{_DAYS_AND_MONTHS}|[AP]M)\b", ""),
        # Numbers, times and ids are one mask, because an id may happen to hold only digits, or only a to f.
        (r"(?:(?<!\w)[-+])?\b[\w-]*(?:\d|(?<![A-Za-z])[a-f]{6,}(?![A-Za-z]))[\w-]*", "<n>"),
        (r"<n>(?:[ :.,+-]{0,3}<n>)+", "<n>"),
        (r"\s+", " "),
    )
]
MASK = re.compile(r" ?(?:<n>|<path>) ?")

_PHRASES = "|".join(
    re.escape(form) for each in HTTPStatus if each >= 300 for form in (each.phrase, each.phrase.upper())
)
_CODE = r"(?![\w-]|[.:,/]\d)"  # what follows shows that it is no time, date or decimal
# Parts with digits or dots that say which error it is, and so are not masked. Each pattern's group is the part.
_KEPT = [
    re.compile(pattern)
    for pattern in (
        rf"(?i)\bHTTP(?:/[\d.]+)?(?:[ _]?(?:error|status|response|code))*\W{{1,3}}([1-5]\d\d){_CODE}",
        rf"(?i)(?:status|(?:error|exit|return|response|with)[ _]?code|statuscode|sqlstate|signal)(?:[ _]code)?"
        rf"\W{{1,4}}(\d{{1,5}}){_CODE}",
        rf"(?i)\b(?:error|returned|responded(?: with)?|response|got|code|occurred)\W{{1,4}}([45]\d\d){_CODE}"
        r"(?! (?!(?:from|for|on|at|in|after|when|while)\b)[a-z])",
        rf"(?<![\w.:-])([3-5]\d\d)\W{{1,3}}(?:{_PHRASES}|Client Error|Server Error)\b",
        r"\b(ORA-\d{5}|(?:TS|CS|LNK)\d{4}(?=:)|E\d{4}(?=\])|(?<=ERROR )\d{4}(?= \()|(?<=curl: \()\d+)",
        r"(?:module named|import name|attribute|keyword argument|find module|package called|Error: name)"
        r" ['\"\u2018`]?([A-Za-z_@][\w.@-]*(?:(?<=[a-z])/[a-z][\w-]*)?)(?![\w/\\])",
        r"(?<![\w/.-])([A-Za-z][\w.+-]*): (?:command not found|not found$|cannot open shared object)",
        r"command not found: ([A-Za-z][\w.+-]*)",
        r"(?<![\w/.-])((?:[a-z_]\w*\.)*[A-Z]\w*(?:Error|Exception))\b",
        r"(?i)(?<![\w/.-])((?:u?int|b?float)(?:8|16|32|64)|utf-?(?:8|16|32)|sha-?(?:1|256|512)|md5|base64|ipv[46]|x509"
        r"|s3|ec2)(?![\w-]|\.\w)",
    )
]
_PRIVATE = 0xF0000  # characters that no mask matches, which stand in for the kept parts meanwhile
_STAND_IN = re.compile("[\U000f0000-\U000fffff]")


def masked(line: str) -> str:
    line, kept = _set_aside(line)
    return _STAND_IN.sub(lambda found: kept[found[0]], line).strip()


def codes_in(line: str) -> list[str]:
    """The status codes and names that say which error it is."""
    line, kept = _set_aside(line)
    return [kept[stand_in] for stand_in in _STAND_IN.findall(line)]


def _set_aside(line: str) -> tuple[str, dict[str, str]]:
    """The masked line with a stand-in for each part that is kept, and those parts."""
    kept: dict[str, str] = {}

    def keep(found: re.Match[str]) -> str:
        kept[stand_in := chr(_PRIVATE + len(kept))] = found[1]
        return found.string[found.start() : found.start(1)] + stand_in + found.string[found.end(1) : found.end()]

    line = _STAND_IN.sub("", line)
    for pattern in _KEPT:
        line = pattern.sub(keep, line)
    for pattern, mask in _MASKS:
        line = pattern.sub(mask, line)
    return line, kept
