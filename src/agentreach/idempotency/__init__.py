"""Exactly-once writes: Reach records a write before sending it, and answers a repeat from that record.

The record is an entry in the journal. An entry moves through these states (`states.EntryState`):

    (no entry) --1--> CLAIMED                 (no entry) --9--> HELD --10--> (deleted)
        |                |
        +-------2--------+
                |                             5
                v          3             ----------->
               SENT ------------> ANSWERED            DONE
                |                        <-----------  ^
                4                             6        |
                v                                      |
             UNKNOWN -------------------7--------------+

     CLAIMED or SENT --8--> (deleted)

| Step | When                                                             | Code                        |
|------|------------------------------------------------------------------|-----------------------------|
| 1    | A call reserves its idempotency key, which is a unique column.   | `Journal.claim`             |
| 2    | The request is about to leave. The commit is synced to disk.     | `Journal._send`             |
| 3    | The write ran. Its outcome is committed with its audit record.   | `Replay._final_statements`  |
| 4    | The write may have run, as after a timeout.                      | `Replay._final_statements`  |
|      | Or the process died, and another process finds the entry.        | `Journal.recover`           |
| 5    | The process has finished with the outcome.                       | `Journal._confirm_delivery` |
|      | Or the process died, and the outcome is flagged as undelivered.  | `Journal.recover`           |
| 6    | A repeat takes an undelivered outcome, to deliver it.            | `Journal.adopt`             |
| 7    | An operator confirms that the write took effect.                 | `UnknownWriteTable.resolve` |
| 8    | The write certainly did not run, so the caller may try again.    | `Replay._final_statements`  |
|      | Or the process died while the entry was still CLAIMED.           | `Journal.recover`           |
| 9    | A write without a key is held for approval.                      | `HeldWrites.record_hold`    |
| 10   | The approved write takes step 2, under an entry of its own.      | `JournalTable.send`         |
|      | Or a repeat finds that the approval has ended in another way.    | `HeldWrites.may_be_starting`|

Step 5 deletes a delivered entry that has no key, since the next identical call is then a new write. An operator who
says that an unknown write did not take effect deletes its entry. A read with a key goes from CLAIMED straight to step
3. Apart from its state, an entry has the flag `undelivered`, which says that its caller never received the outcome.

The promise rests on five rules:

1. No write is sent until its SENT entry is committed. If the store is down, the write is refused (`journal`).
2. A write runs to its end and stores its outcome, even if its caller disconnects (`shield`).
3. A key belongs to one call. Every later call with the key waits for that call and gets its outcome (`replay`).
4. A call without a key gets the outcome of an identical write whose caller never received it (`replay`). The repeat
   cannot overtake a first call that has yet to reach the journal (`repeat_order`).
5. Reach never guesses. A write identical to an UNKNOWN one is held until a person approves it (`replay`).

The promise has limits. A key is kept for a day, and a call without a key counts as a repeat for ten minutes. Identical
calls without keys are separate writes if each caller stays for its answer. Rules 4 and 5 are relaxed for a tool that is
declared safe to repeat, and rules 2 and 5 for a tool with `repeats: run`. Within one call, `execution.retry` decides
whether another attempt is safe.

The stages run in the order `shield`, `repeat_order`, `replay`, `journal`. Their SQL is in `table` and `unknown_writes`.
`tests/idempotency/test_faults.py` checks the promise while processes and databases are killed.
"""
