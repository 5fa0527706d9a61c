"""A seeded run of faults under load, whose ledgers are then reconciled. `run` starts it.

caller.go   the callers, which write each call and its outcome to a ledger
backend.go  a backend, which writes what each handler does to a ledger
deployment  hookgate, its sites, their backends and the callers
schedule    the faults, chosen from the seed
ledgers     reading the ledgers
violations  what lost, doubled, corrupted and misdelivered mean
coverage    what a run must have done to prove anything
report      the summary
runner      one whole run
"""
