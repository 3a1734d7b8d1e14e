const pending: (() => unknown)[] = [];

/** Runs `undo` when the current test ends, however it ends. The last one given runs first. */
export const defer = (undo: () => unknown) => void pending.push(undo);

export async function cleanUp() {
  const errors: unknown[] = [];
  for (let undo; (undo = pending.pop());)
    await Promise.resolve()
      .then(undo)
      .catch((error) => errors.push(error));
  if (errors.length) throw errors[0];
}
