"""The search box of the job list: `queue:etl worker:node-a nightly`."""

import re

from django.db.models import Q, QuerySet
from django.http import QueryDict

from apps.jobs.models import Job
from controlplane.core.values import storable

_TERM = re.compile(r'(?:([A-Za-z_]+):)?(?:"([^"]*)"?|(\S+))')
_MOST_CHARACTERS = 500


def apply_search(jobs: QuerySet[Job], text: str, filters: QueryDict) -> QuerySet[Job]:
    """Narrow the jobs by the bare words, and add the qualifiers to `filters`."""
    for qualifier, quoted, bare in _TERM.findall(storable(text[:_MOST_CHARACTERS])):
        word = quoted or bare
        if qualifier:
            filters.appendlist(qualifier.lower(), word)
        else:
            number = re.fullmatch("#?([0-9]{1,18})", word)
            by_id = Q(id=int(number[1])) if number else Q()
            jobs = jobs.filter(by_id | Q(name__icontains=word) | Q(app__name__icontains=word))
    return jobs
