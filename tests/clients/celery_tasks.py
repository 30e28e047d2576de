"""A Celery application with default settings. The tests give it a broker and RPC results."""

import time

from celery import Celery

app = Celery("celery_tasks")


@app.task
def add(a, b):
    return a + b


@app.task
def clock():
    return time.time()


@app.task(bind=True)
def succeed_on_retry(self, wanted):
    if self.request.retries < wanted:
        raise self.retry(countdown=0.1, exc=TimeoutError("not yet"))
    return self.request.retries
