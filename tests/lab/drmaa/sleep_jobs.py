"""Submits a sleep job for each length given, waits for all, and prints their exit statuses."""

import os
import sys

import drmaa


def submit(session: drmaa.Session, seconds: str) -> str:
    template = session.createJobTemplate()
    template.remoteCommand = "/bin/sh"
    template.args = [os.environ["JOB_SCRIPT"], seconds]
    template.outputPath = template.errorPath = ":/dev/null"
    job: str = session.runJob(template)
    session.deleteJobTemplate(template)
    print(f"job {job} submitted", flush=True)
    return job


def succeeds(session: drmaa.Session, job: str) -> bool:
    info = session.wait(job, drmaa.Session.TIMEOUT_WAIT_FOREVER)
    if not info.hasExited:
        print(f"job {job} did not exit: {info}", flush=True)
        return False
    print(f"job {job} exit status {info.exitStatus}", flush=True)
    return bool(info.exitStatus == 0)


def main() -> int:
    with drmaa.Session() as session:
        jobs = [submit(session, seconds) for seconds in sys.argv[1:]]
        outcomes = [succeeds(session, job) for job in jobs]
    return 0 if all(outcomes) else 1


if __name__ == "__main__":
    sys.exit(main())
