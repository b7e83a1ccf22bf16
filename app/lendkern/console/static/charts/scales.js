// The axes of a chart: their ranges, their ticks, and the mapping from values to pixels.

/** Round steps that cover `values`, about `count` of them. */
function roundTicks(values, count) {
  let [low, high] = [Math.min(...values), Math.max(...values)];
  if (high - low <= 1e-9 * Math.abs(high) || high - low < 1e-12) {
    [low, high] = [low === 0 ? 0 : low - 1, high + 1];
  }
  const rough = (high - low) / count;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((times) => times * power >= rough * 0.999);
  const [first, last] = [Math.floor(low / step + 1e-9), Math.ceil(high / step - 1e-9)];
  return Array.from({ length: last - first + 1 }, (_, index) => (first + index) * step);
}

/**
 * A function from values to pixels between `start` and `end`, with its `ticks`.
 * An axis with `labels` has one place for each, numbered from 0. `include` widens any other.
 */
export function scale({ labels, include = [] }, values, start, end, pixelsPerTick) {
  const count = Math.max(Math.abs(end - start) / pixelsPerTick, 2);
  const ticks = labels
    ? [...labels.keys()].filter((index) => index % Math.ceil(labels.length / count) === 0)
    : roundTicks([...values, ...include], count);
  const [low, high] = labels ? [-0.5, labels.length - 0.5] : [ticks[0], ticks.at(-1)];
  const position = (value) => start + ((value - low) / (high - low)) * (end - start);
  return Object.assign(position, { ticks });
}
