"""The search box of the job list: `queue:etl worker:node-a nightly`."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import datetime

from django.db.models import Q, QuerySet
from django.http import QueryDict

from apps.accounts.models import User
from apps.catalog.models import App
from apps.jobs.models import Job, TaskMessage
from apps.jobs.queries.filters import FILTERS, filter_jobs
from apps.jobs.queries.parameter_search import in_parameters
from controlplane.core.parsing.values import storable

MEANING = "Words to find in its name, app, owner or parameters, and other filters as name:value."

_TERM = re.compile(rf'(?:({"|".join(FILTERS)}):\s*)?(?:"([^"]*)"?|(\S+))', re.IGNORECASE | re.ASCII)
_NUMBER = re.compile("#?[0-9]{1,18}")
_UUID = re.compile("[0-9a-fA-F]{8}(-?[0-9a-fA-F]{4}){3}-?[0-9a-fA-F]{12}")
_MOST_CHARACTERS = 500
_MOST_WITH_AN_ID = 200


@dataclass(frozen=True, slots=True)
class Search:
    words: list[str] = field(default_factory=list)
    filters: QueryDict = field(default_factory=lambda: QueryDict(mutable=True))


def read_search(query: QueryDict) -> Search:
    """Of the query's `q`. What comes before a colon is a filter only if there is one of that name."""
    found = Search()
    for name, quoted, bare in _TERM.findall(storable(" ".join(query.getlist("q"))[:_MOST_CHARACTERS])):
        word = quoted or bare
        if name:
            found.filters.appendlist(name.lower(), word)
        elif _NUMBER.fullmatch(bare) and bare.startswith("#"):
            found.filters.appendlist("id", bare[1:])
        elif _is_celery_id(word):
            found.filters.appendlist("celery_id", word)
        elif word:
            found.words.append(word)
    return found


def find_jobs(jobs: QuerySet[Job], query: QueryDict, now: datetime, ignored: Collection[str] = ()) -> QuerySet[Job]:
    """What a query means, for lists and actions alike: the search and the filters beside it must all hold."""
    search = read_search(query)
    jobs = filter_jobs(jobs, query, now, [*ignored, "q"])
    jobs = filter_jobs(jobs, search.filters, now)
    return jobs.filter(*map(_has, search.words))


def reads_every_job(query: QueryDict) -> bool:
    """No index helps to find a word, or an owner."""
    search = read_search(query)
    return bool(search.words or query.get("owner") or "owner" in search.filters)


def _has(word: str) -> Q:
    found = Q(id=int(word)) if word.isdigit() and _NUMBER.fullmatch(word) else Q()
    if sent := list(TaskMessage.objects.filter(celery_id=word).values_list("job", flat=True)[:_MOST_WITH_AN_ID]):
        found |= Q(id__in=sent)
    found |= Q(name__icontains=word) | Q(app__in=App.objects.filter(name__icontains=word))
    found |= Q(owner__in=User.objects.filter(username__icontains=word)) | Q(schedule__gt="", schedule__icontains=word)
    return found | in_parameters(word)


def _is_celery_id(word: str) -> bool:
    """One of Celery's own making. An id that a sender chose may also be a part of other jobs' names."""
    return bool(_UUID.fullmatch(word)) and TaskMessage.objects.filter(celery_id=word).exists()
