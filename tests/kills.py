"""Kill a training run at random moments, resuming it each time: python tests/kills.py CATALOG RUN KILL_COUNT

Each trainer is a fork of this process, so none waits for imports, and none may unpickle.
"""

import os
import pickle
import random
import signal
import sys
import time
from pathlib import Path

import torch

import fitgan
from fitgan.plots import training as plots
from fitgan.training import loop, run
from fitgan.training.checkpoint import CHECKPOINT_FILE, read_progress

SMALL_OVERRIDES = ["batch=8", "widths=[16,16,16]", "critic_widths=[16,16,16]"]


def train_until_killed(catalog_directory, directory, write_descriptor):
    """Train without end, saving after every step. Write the initial step to `write_descriptor`."""

    def report_step_and_train(processes, objective, batches, progress, *rest):
        os.write(write_descriptor, b"%d" % progress.step)
        loop.run_loop(processes, objective, batches, progress, *rest)

    try:
        run.run_loop = report_step_and_train
        loop.CHECKPOINT_INTERVAL_SECONDS = 0
        fitgan.train(catalog_directory, directory, kimg=1e6, set=SMALL_OVERRIDES)
    finally:
        os._exit(1)


def main(catalog_directory, directory, kill_count):
    torch.set_num_threads(1)  # a fork would hang in the thread pool
    pickle.load = pickle.loads = torch.load = None
    plots.TrainingMonitor.__call__ = lambda *_: None  # so that most kills land in a save
    fitgan.train(catalog_directory, directory, kimg=0.008, set=SMALL_OVERRIDES)
    start = time.monotonic()
    fitgan.train(catalog_directory, directory, kimg=0.016, set=SMALL_OVERRIDES)
    rng = random.Random(0)
    max_delay = time.monotonic() - start  # at least a step and its save, on any machine
    for _ in range(kill_count):
        (read_descriptor, write_descriptor) = os.pipe()
        saved_step = read_progress(directory).step
        if not (child_pid := os.fork()):
            train_until_killed(catalog_directory, directory, write_descriptor)
        os.close(write_descriptor)
        start_step = os.read(read_descriptor, 32)
        time.sleep(rng.uniform(0, max_delay))
        os.kill(child_pid, signal.SIGKILL)
        assert os.waitpid(child_pid, 0)[1] == signal.SIGKILL and int(start_step) == saved_step
        assert len(fitgan.load(directory).sample(1)) == 1 and (directory / CHECKPOINT_FILE).exists()


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]))
