const MILLISECONDS = 2000;

/** Repeats `work` while the tab can be seen, until `signal` ends it. `report` gets each round's error, or null. */
export async function poll(signal, work, report = () => {}) {
  while (!signal.aborted) {
    if (!document.hidden)
      report(
        await work().then(
          () => null,
          (error) => error,
        ),
      );
    await new Promise((resolve) => setTimeout(resolve, MILLISECONDS));
  }
}
