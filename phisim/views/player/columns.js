// Reads the columns that views/stored_columns.py stores: whole, or just one item.

import { firstFrom, indexable } from "./geometry.js";
import { at } from "./text.js";

export class Columns {
  constructor(bytes) {
    this.bytes = bytes;
    this.made = new Map();
  }

  /** An array, or one number that stands for every item. */
  whole(form) {
    if (typeof form === "number") return form;
    if (Array.isArray(form)) return Float64Array.from(form);
    const key = JSON.stringify(form);
    if (!this.made.has(key)) this.made.set(key, this.expanded(form));
    return this.made.get(key);
  }

  /** A function that gives item i. A caption needs one of a million, so the rest stay packed. */
  reader(form) {
    if (form.starts) {
      const { starts, firsts, slopes } = form;
      return (i) => {
        const k = firstFrom(starts, i + 1) - 1;
        return firsts[k] + (i - starts[k]) * slopes[k];
      };
    }
    if ("of" in Object(form)) {
      const [valueAt, positionAt] = [this.reader(form.of), this.reader(form.via)];
      return (i) => (positionAt(i) < 0 ? 0 : valueAt(positionAt(i)));
    }
    if (form.width && form.sumFrom === undefined) {
      const planes = this.planesOf(form, form.width);
      return (i) => form.low + form.unit * planes.reduceRight((sum, p) => sum * 256 + p[i], 0);
    }
    let values;
    return (i) => at((values ??= this.whole(form)), i);
  }

  planesOf({ at: start, length }, width) {
    return Array.from({ length: width }, (_, k) =>
      this.bytes.subarray(start + k * length, start + (k + 1) * length),
    );
  }

  expanded(form) {
    if ("of" in form) return picked(this.whole(form.of), this.whole(form.via));
    if (form.floats) return floats(this.planesOf(form, form.floats));
    // Only two types, since the drawing loops slow down with each one that they meet.
    const values = new (form.fitsInt32 ? Int32Array : Float64Array)(form.length);
    if (form.starts) fillWithPieces(values, form);
    else fillWithIntegers(values, form, this.planesOf(form, form.width));
    return values;
  }
}

function picked(values, positions) {
  if (typeof positions === "number") return positions < 0 ? 0 : at(values, positions);
  const [[source, mask], found] = [indexable(values), new Float64Array(positions.length)];
  for (let i = 0; i < found.length; i++)
    if (positions[i] >= 0) found[i] = source[positions[i] & mask];
  return found;
}

function floats(planes) {
  const width = planes.length;
  const bytes = new Uint8Array(planes[0].length * width);
  planes.forEach((plane, k) => {
    for (let i = 0; i < plane.length; i++) bytes[i * width + k] = plane[i];
  });
  return new Float64Array(width === 4 ? new Float32Array(bytes.buffer) : bytes.buffer);
}

function fillWithPieces(values, { starts, firsts, slopes }) {
  starts.forEach((start, k) => {
    const [end, first, slope] = [starts[k + 1] ?? values.length, firsts[k], slopes[k]];
    for (let i = start; i < end; i++) values[i] = first + (i - start) * slope;
  });
}

function fillWithIntegers(values, { low, unit, sumFrom }, planes) {
  // An Int32Array may wrap round on the way, but ends up right.
  values.fill(low);
  planes.forEach((plane, k) => addPlane(values, plane, unit * 256 ** k));
  if (sumFrom === undefined) return;
  values[0] += sumFrom;
  for (let i = 1; i < values.length; i++) values[i] += values[i - 1];
}

function addPlane(values, plane, weight) {
  for (let i = 0; i < plane.length; i++) values[i] += weight * plane[i];
}
