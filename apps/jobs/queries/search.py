"""The search box of the job list: `queue:etl worker:node-a nightly`."""

import re

from django.db.models import Q, QuerySet
from django.http import QueryDict

from apps.catalog.models import App
from apps.jobs.models import Job, TaskMessage
from controlplane.core.parsing.values import storable

_TERM = re.compile(r'(?:([A-Za-z_]+):)?(?:"([^"]*)"?|(\S+))')
_NUMBER = re.compile("#?[0-9]{1,18}")
_UUID = re.compile("[0-9a-fA-F]{8}(-?[0-9a-fA-F]{4}){3}-?[0-9a-fA-F]{12}")
_MOST_CHARACTERS = 500
_MOST_WITH_AN_ID = 200


def apply_search(jobs: QuerySet[Job], text: str, filters: QueryDict) -> QuerySet[Job]:
    """Narrow the jobs by the bare words, and add the qualifiers to `filters`."""
    for qualifier, quoted, bare in _TERM.findall(storable(text[:_MOST_CHARACTERS])):
        word = quoted or bare
        if qualifier:
            filters.appendlist(qualifier.lower(), word)
        elif _NUMBER.fullmatch(word) and word.startswith("#"):
            filters.appendlist("id", word[1:])
        elif _is_celery_id(word):
            filters.appendlist("celery_id", word)
        else:
            by_id = Q(id=int(word)) if _NUMBER.fullmatch(word) else Q()
            if sent := list(
                TaskMessage.objects.filter(celery_id=word).values_list("job", flat=True)[:_MOST_WITH_AN_ID]
            ):
                by_id |= Q(id__in=sent)
            jobs = jobs.filter(by_id | Q(name__icontains=word) | Q(app__in=App.objects.filter(name__icontains=word)))
    return jobs


def _is_celery_id(word: str) -> bool:
    """One of Celery's own making. An id that a sender chose may also be a part of other jobs' names."""
    return bool(_UUID.fullmatch(word)) and TaskMessage.objects.filter(celery_id=word).exists()


def has_words(text: str) -> bool:
    """No index helps to find one in a name."""
    terms = _TERM.findall(text[:_MOST_CHARACTERS])
    return any(
        not (qualifier or re.fullmatch("#[0-9]{1,18}", bare) or _is_celery_id(quoted or bare))
        for qualifier, quoted, bare in terms
    )
