"""Hand-written SQL for what the scheduler does in every pass or for every attempt, and for bulk submission's writes.

Use Django's ORM for everything else, and add to this package only what a measurement shows to pay. For scale, the
scheduler spends about 350 µs of CPU on a job. These are Python's CPU times on PostgreSQL, in batches of 100:

                                               here      with the ORM
    rows          read a row                   10 µs     55 µs
                  create an attempt            3 µs      28 µs
                  copy an attempt              1 µs      10 µs
    bulk          insert a task                12 µs     130 µs
                  update 10 fields of a task   10 µs     1,200 µs
    attempts      find one that has ended      10 µs     50 µs
                  find one for a heartbeat     10 µs     30 µs
    locks         lock a job                   10 µs     70 µs
                  lock the lease               0.05 ms   0.23 ms, in each transaction
    pending_work  ask what there is to do      0.16 ms   3.9 ms as 16 queries, at least once in a pass
    cluster       read workers and queues      0.3 ms    2.4 ms, in each plan
    lanes         read a lane's next tasks     0.1 ms    1.7 ms, in each plan

`lanes.heads` is a recursive query, which the ORM cannot write: it reads one task in each lane, and not all that wait.
`dependants` is recursive too, so a chain of any length costs one query.
`keys` reads the first few jobs of each of many keys in one query, which the ORM cannot write either.
`statements` prepares what it runs, which takes a pass that ends one job and starts another from 16 ms to 12 ms.
On SQLite, `bulk` also keeps the one write lock short.
"""
