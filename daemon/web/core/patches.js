// Merge patches, field by field: what an edit changes, and whether another has changed that too.

export const isRecord = (value) =>
  typeof value === "object" && value !== null && !Array.isArray(value);

/** Absent and null are alike. */
const isSame = (a, b) => JSON.stringify(a ?? null) === JSON.stringify(b ?? null);

export const valueAt = (record, steps) => steps.reduce((value, step) => value?.[step], record);

/** The way to each value that it sets, as a list of names. */
export const fieldsOf = (patch = {}) =>
  Object.entries(patch).flatMap(([name, value]) => {
    if (value === undefined) return [];
    return isRecord(value) ? fieldsOf(value).map((steps) => [name, ...steps]) : [[name]];
  });

/** With only the fields for which `isWanted(steps)` holds. */
export function narrowed(patch, isWanted) {
  const entries = Object.entries(patch).flatMap(([name, value]) => {
    if (!isRecord(value)) return value !== undefined && isWanted([name]) ? [[name, value]] : [];
    const inner = narrowed(value, (steps) => isWanted([name, ...steps]));
    return Object.keys(inner).length ? [[name, inner]] : [];
  });
  return Object.fromEntries(entries);
}

export const differsAt = (a, b, steps) => !isSame(valueAt(a, steps), valueAt(b, steps));
