"""A retry rule as a sentence."""

from controlplane.core.parsing.patterns import IGNORE_CASE
from controlplane.core.parsing.units import format_duration
from controlplane.core.policy.rules import Rule

ACTION_WORDS = {
    "retry_local": "retry on the same worker",
    "reput": "re-put to another worker",
    "retry_free": "retry for free",
    "fail": "fail the task",
    "fail_job": "fail the whole job",
    "succeed": "count it as a success",
}
_SUBJECTS = {"outcomes": "outcome", "exit_codes": "exit code", "signals": "signal", "exceptions": "exception"}
_OPTIONS = {
    "queue": "in queue {}",
    "memory_factor": "with {:g} times the memory",
    "timeout_factor": "with {:g} times the timeout",
}


def in_words(rule: Rule) -> str:
    conditions = [
        f"the {noun} is {' or '.join(map(str, rule[field]))}" for field, noun in _SUBJECTS.items() if field in rule
    ]
    if pattern := rule.get("output"):
        case = " in any case" if pattern.startswith(IGNORE_CASE) else ""
        conditions.append(f"the output matches /{pattern.removeprefix(IGNORE_CASE)}/{case}")
    then = [
        ACTION_WORDS[rule["action"]],
        *(words.format(rule[field]) for field, words in _OPTIONS.items() if field in rule),
    ]
    then += [f"with a base wait of {format_duration(rule['delay'])}"] if "delay" in rule else []
    sentence = f"{'if ' + ' and '.join(conditions) if conditions else 'after any failure'}, {', '.join(then)}"
    return f"{sentence} ({rule['name']})" if rule.get("name") else sentence
