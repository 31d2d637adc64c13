def concerns(browser):
    return [concern.message for concern in browser.get("/").context["concerns"]]


def test_a_missing_scheduler_comes_before_all_else(api, sign_in):
    api.submit()
    [concern] = concerns(sign_in("viewer"))
    assert concern.startswith("No scheduler is running")


def test_it_names_a_queue_with_no_worker_and_a_job_near_its_limit(rig, api, sign_in):
    api.queue("etl")
    worker = rig.join("w", queues=("default",))
    browser = sign_in("viewer")
    assert concerns(browser) == []
    rig.submit(queue="etl")
    job = rig.submit({"limits.process_failures": 4}, array={"size": 9})
    for _ in range(3):
        worker.fail()
    assert concerns(browser) == [
        "Queue etl has 1 job waiting, and no worker.",
        f"hello #{job} is near a limit: 3 of 4 for limits.process_failures.",
    ]


def test_the_chart_counts_attempts_in_its_window_and_marks_policy_changes(rig, api, sign_in):
    worker = rig.join("w")
    api.set_policy("global", {"retry.local": 1, "backoff.base": 0})
    rig.submit(), worker.fail(), worker.fail()
    rig.jump(7200)
    rig.submit(), worker.finish()
    browser = sign_in("viewer")
    pages = {window: browser.get(f"/?window={window}").context for window in ("1h", "24h", "7d")}
    totals = {window: tuple(int(total) for _, _, total in page["chart"].legend) for window, page in pages.items()}
    assert {window: (totals[window], len(page["timeline"].marks)) for window, page in pages.items()} == {
        "1h": ((1, 0, 0), 0),
        "24h": ((1, 1, 1), 1),
        "7d": ((1, 1, 1), 1),
    }
