// Spells out the templates of views/text.py. A test checks that the two agree.

const UNITS = ["KiB", "MiB", "GiB", "TiB", "PiB"];

const formatter = (digits) =>
  new Intl.NumberFormat("en-US", { roundingMode: "halfEven", ...digits }).format;
const commas = formatter({ maximumFractionDigits: 0 });
const upToThreeDigits = formatter({ maximumSignificantDigits: 3 });
const threeDigits = formatter({ maximumSignificantDigits: 3, minimumSignificantDigits: 3 });

export function size(bytes) {
  if (Math.abs(bytes) < 16 * 1024) return `${commas(bytes)} B`;
  let [value, unit] = [bytes / 1024, 0];
  while (Math.abs(value) >= 1024 && unit < UNITS.length - 1)
    [value, unit] = [value / 1024, unit + 1];
  const isExact = Number(value.toPrecision(3)) === value;
  const digits = Math.abs(value) >= 100 ? commas : isExact ? upToThreeDigits : threeDigits;
  return `${digits(value)} ${UNITS[unit]}`;
}

export function spell(number, style) {
  if (style === "size") return size(number);
  if (style === "hex") return `0x${number.toString(16)}`;
  if (!style) return commas(number);
  if (number === 1) return `1 ${style}`;
  if (style.endsWith("copy")) return `${commas(number)} ${style.slice(0, -1)}ies`;
  return `${commas(number)} ${style}${/(ch|s)$/.test(style) ? "es" : "s"}`;
}

/** A column is an array, or one number that stands for every item. */
export function at(column, i) {
  return typeof column === "number" ? column : column[i];
}

/** Item i in full, or at a higher level in a shorter form. */
export function textAt(text, i, level = 0) {
  if (!text) return "";
  if (text.tail && i >= text.tail.from) return text.tail.strings[i - text.tail.from];
  return text.templates[text.templateAt(i)].replace(
    /\{(\w+)(?::([\w -]+))?\}/g,
    (_, name, style) => {
      const { valueAt, strings, shorter } = text.columns[name];
      const value = valueAt(i);
      if (!strings) return spell(value, style);
      return shorter?.[value]?.slice(0, level).at(-1) ?? strings[value];
    },
  );
}

/** Round positions along an axis, as [position, label], about `wanted` of them. */
export function ticks(low, high, wanted, unit) {
  const rough = Math.max((high - low) / wanted, 1);
  const decade = 10 ** Math.floor(Math.log10(rough));
  const gap =
    unit === "bytes"
      ? 2 ** Math.ceil(Math.log2(rough))
      : decade * [1, 2, 5, 10].find((factor) => decade * factor >= rough);
  const shift = unit === "index" ? 0.5 : 0;
  const found = [];
  for (let value = Math.ceil((low - shift) / gap) * gap; value + shift <= high; value += gap) {
    // Zoomed far in, rounded sizes would all read the same. So the rest count from the first.
    const isRelative = found.length && gap * 100 < Math.abs(high) && Math.abs(high) >= 16 * 1024;
    const bytes = isRelative ? `+${size(value - found[0][0])}` : size(value + 0);
    const count = gap >= 1e6 && value ? `${commas(value / 1e6)} M` : commas(value + 0);
    found.push([value + shift, unit === "bytes" ? bytes : count]);
  }
  return found;
}
