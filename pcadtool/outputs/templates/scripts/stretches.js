// Stretches of cancer along a core: their text, their length, and their place on its ruler of [x, y, mm] points.

/** Read "1-2.5, 2: 4-6", where "2:" names a level. Throw if a stretch does not lie on a level of `lengthsMm`. */
export function parseStretches(text, lengthsMm) {
  const parts = text.split(/[,;]/).filter((part) => part.trim());
  return parts.map((part) => {
    const match = part.match(/^\s*(?:(\d+)\s*:)?\s*(\d+(?:\.\d+)?)\s*[-–]\s*(\d+(?:\.\d+)?)\s*$/);
    if (!match) throw new RangeError("Write stretches as 1-2.5, 4-6, with a point for decimals.");
    const [level, from, to] = [match[1] ?? 1, match[2], match[3]].map(Number);
    const lengthMm = lengthsMm[level - 1]?.toFixed(1);
    if (!lengthMm) throw new RangeError(`There is no level ${level}.`);
    if (from >= to || to > Number(lengthMm))
      throw new RangeError(`A stretch runs forwards, from 0 to ${lengthMm} mm at most.`);
    return { from_mm: from, to_mm: to, level };
  });
}

export const stretchesText = (stretches) =>
  stretches.map(({ from_mm, to_mm, level }) => `${level > 1 ? `${level}: ` : ""}${from_mm}-${to_mm}`).join(", ");

/** Where stretches overlap, the length counts once. */
export function coveredMm(stretches) {
  let [covered, reached] = [0, 0];
  for (const { from_mm, to_mm } of stretches.toSorted((a, b) => a.from_mm - b.from_mm)) {
    covered += Math.max(to_mm - Math.max(from_mm, reached), 0);
    reached = Math.max(reached, to_mm);
  }
  return covered;
}

export function pointAt(ruler, mm) {
  const next = ruler.findIndex((point) => point[2] >= mm);
  if (next <= 0) return ruler.at(next);
  const [before, after] = [ruler[next - 1], ruler[next]];
  return before.map((n, axis) => n + ((after[axis] - n) * (mm - before[2])) / (after[2] - before[2]));
}

/** Return the level, and the place along it, that is nearest to a point. */
export function nearestOn(levels, [x, y]) {
  const places = levels.flatMap((level) =>
    level.ruler.map((point) => ({ level, mm: point[2], distance: Math.hypot(point[0] - x, point[1] - y) })),
  );
  return places.reduce((best, place) => (place.distance < best.distance ? place : best));
}
