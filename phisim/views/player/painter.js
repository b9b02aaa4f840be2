// Draws one step of a scene on a canvas. views/figure.py draws the same with matplotlib.

import { FAINT, MANY, rasterize, staircase } from "./dense.js";
import { candidates, clipped, isShown, litMarks, projection, rectangle } from "./geometry.js";
import { at, textAt, ticks } from "./text.js";

const SANS = 'system-ui, "Segoe UI", "Helvetica Neue", Arial, sans-serif';
const MONO = 'ui-monospace, Menlo, Consolas, "DejaVu Sans Mono", monospace';
const SMALLEST_TEXT = 9;
const SMALLEST_RING = 7;

export class Painter {
  constructor(canvas, document) {
    this.canvas = canvas;
    this.pen = canvas.getContext("2d");
    this.document = document;
  }

  /** `travel` goes from 0 to 1 while the lit marks are carried along their links. */
  paint(scene, { step, group, theme, travel }) {
    const { pen, canvas } = this;
    this.colors = this.document.themes[theme];
    this.density = canvas.width / this.document.width;
    this.step = step;
    pen.setTransform(this.density, 0, 0, this.density, 0, 0);
    pen.fillStyle = this.role("paper");
    pen.fillRect(0, 0, this.document.width, scene.height + 1);
    pen.textBaseline = "middle";

    for (const panel of scene.panels) {
      this.axes(panel);
      pen.save();
      const [left, top, width, height] = panel.box;
      pen.beginPath();
      pen.rect(left - 1, top - 1, width + 2, height + 2);
      pen.clip();
      for (const layer of panel.layers) this.layer(layer);
      pen.restore();
    }

    const lit = scene.layers.map((layer) => this.light(layer, group));
    for (const [from, to, lane] of scene.links) {
      if (!lit[from].length || !lit[to].length) continue;
      if (lane !== null) this.link(bounds(lit[from]), bounds(lit[to]), lane);
      else if (travel < 1) this.carry(scene.layers[from], lit[from], lit[to], travel);
    }
  }

  role(name) {
    return this.colors[this.document.roles[name]];
  }

  layer(layer) {
    if (layer.kind === "area" || layer.kind === "curve") return this.series(layer);
    const view = projection(layer.panel);
    if (layer.count > MANY && !layer.by_step && !["text", "line"].includes(layer.kind)) {
      const { canvas, large } = rasterize(layer, this.step, this.colors, this.density);
      const [left, top] = layer.panel.box;
      this.pen.drawImage(
        canvas,
        left,
        top,
        canvas.width / this.density,
        canvas.height / this.density,
      );
      return large.forEach((i) => this.mark(layer, i, view));
    }
    const [first, end] = candidates(layer, this.step);
    for (let i = first; i < end; i++) if (isShown(layer, i, this.step)) this.mark(layer, i, view);
  }

  mark(layer, i, view) {
    const { pen } = this;
    const whole = rectangle(layer, i, view);
    const box = layer.kind === "line" ? whole : clipped(whole, layer.panel.box, 2);
    if (!box || (whole[2] === 0 && layer.kind !== "line")) return;
    const [x, y, w, h] = box;
    const color = at(layer.color, i);
    const isRipe = this.step >= at(layer.ripe, i);
    pen.fillStyle = pen.strokeStyle = this.colors[color];
    pen.lineWidth = layer.weight;
    pen.globalAlpha = isRipe ? 1 : FAINT;
    let [labelBox, labelColor] = [box, this.document.roles.ink];

    if (layer.kind === "box") {
      // A sliver of paper between neighbours, where there is room for it.
      const [gapX, gapY] = [w > 5 ? 0.6 : 0, h > 5 ? 0.6 : 0];
      pen.fillRect(x + gapX, y + gapY, Math.max(w - 2 * gapX, 0.8), Math.max(h - 2 * gapY, 0.8));
      labelColor = this.document.labelOn[color];
    } else if (layer.kind === "frame" || layer.kind === "dashed") {
      pen.setLineDash(layer.kind === "dashed" ? [4, 3] : []);
      if (Math.min(w, h) > 3) pen.strokeRect(x, y, w, h);
      pen.setLineDash([]);
    } else if (layer.kind === "hatch") {
      this.hatch(box);
    } else if (layer.kind === "line") {
      this.path([x, y, x + w, y + h]).stroke();
    } else if (layer.kind === "under") {
      pen.lineWidth = 2;
      this.path([
        x + 1,
        y + 1,
        x + 1,
        y + 6,
        x + Math.max(w - 1, 1),
        y + 6,
        x + Math.max(w - 1, 1),
        y + 1,
      ]).stroke();
      labelBox = [x, y + 7, w, h - 7];
    } else if (layer.kind === "beside") {
      pen.lineWidth = 2;
      this.path([
        x + w - 1,
        y + 2,
        x + w - 7,
        y + 2,
        x + w - 7,
        y + h - 2,
        x + w - 1,
        y + h - 2,
      ]).stroke();
      labelBox = [x, y, w - 8, h];
    } else {
      labelColor = color;
    }
    pen.globalAlpha = 1;
    if (
      layer.label &&
      (isRipe || layer.kind === "text") &&
      labelBox[2] > layer.label_room &&
      labelBox[3] > 7
    ) {
      pen.globalAlpha = isRipe ? 1 : FAINT;
      this.label(textAt(layer.label, i), labelBox, this.colors[labelColor], layer);
      pen.globalAlpha = 1;
    }
  }

  path(points) {
    this.pen.beginPath();
    for (let k = 0; k < points.length; k += 2) this.pen.lineTo(points[k], points[k + 1]);
    return this.pen;
  }

  hatch([x, y, w, h]) {
    const { pen } = this;
    pen.save();
    pen.beginPath();
    pen.rect(x + 0.6, y + 0.6, Math.max(w - 1.2, 0.3), Math.max(h - 1.2, 0.3));
    pen.clip();
    pen.lineWidth = 1.5;
    pen.beginPath();
    for (let k = -h; k < w; k += 7) {
      pen.moveTo(x + k, y + h);
      pen.lineTo(x + k + h, y);
    }
    pen.stroke();
    pen.restore();
  }

  setFont(size, font) {
    this.pen.font = `${font === "bold" ? "600 " : ""}${size}px ${font === "mono" ? MONO : SANS}`;
  }

  /** As many lines as fit. A line shrinks a little, and then loses its end; a number is never cut. */
  label(text, [x, y, w, h], color, { size, font, align, kind, plate }) {
    const { pen } = this;
    size = Math.min(size, h - 1);
    if (!text || size < SMALLEST_TEXT) return;
    const room = w - (kind === "text" ? 0 : Math.min(w / 12, 6));
    const lines = text.split("\n").slice(0, Math.max(Math.floor(h / (size * 1.15)), 1));
    pen.fillStyle = color;
    pen.textAlign = align;
    const anchor = { left: x + (w - room) / 2, center: x + w / 2, right: x + (w + room) / 2 }[
      align
    ];
    lines.forEach((line, k) => {
      this.setFont(size, font);
      const fitting = (size * room) / pen.measureText(line).width;
      const least = isNumber(line) ? SMALLEST_TEXT : Math.min(size, Math.max(11, size - 3));
      if (fitting < size) this.setFont(Math.max(fitting, least), font);
      const shown = this.shortened(line, room + 0.5);
      const middle = y + h / 2 + (k - (lines.length - 1) / 2) * size * 1.2;
      if (shown && plate && color === this.role("ink")) {
        const width = Math.min(pen.measureText(shown).width + 8, w - 2);
        pen.fillStyle = this.role("paper");
        pen.fillRect(anchor - width / 2, middle - size * 0.62, width, size * 1.24);
        pen.fillStyle = color;
      }
      if (shown) pen.fillText(shown, anchor, middle + 0.5);
    });
  }

  shortened(line, room) {
    const fits = (text) => this.pen.measureText(text).width <= room;
    if (fits(line)) return line;
    if (isNumber(line)) return "";
    const letters = [...line].slice(0, Math.ceil(room / 3));
    while (letters.length > 3 && !fits(`${letters.join("")}…`)) letters.pop();
    return letters.length > 3 ? `${letters.join("")}…` : "";
  }

  series(layer) {
    const points = staircase(layer);
    const [, top, , height] = layer.panel.box;
    this.pen.fillStyle = this.pen.strokeStyle = this.colors[layer.color];
    this.pen.lineWidth = layer.weight;
    if (layer.kind === "curve") this.path(points).stroke();
    else this.path([points[0], top + height, ...points, points.at(-2), top + height]).fill();
  }

  axes(panel) {
    const { pen } = this;
    const [left, top, width, height] = panel.box;
    const { scaleX, scaleY, originX, originY } = projection(panel);
    const [x0, x1, y0, y1] = panel.range;
    pen.strokeStyle = this.role("rule");
    pen.fillStyle = this.role("muted");
    pen.lineWidth = 1;
    this.setFont(12);
    if (panel.xAxis) {
      const base = top + height + 2;
      const titleStart = left + width - pen.measureText(panel.xAxis.title).width;
      this.path([left, base, left + width, base]).stroke();
      for (const [value, label] of ticks(x0, x1, width / 95, panel.xAxis.unit)) {
        const x = originX + value * scaleX;
        const half = pen.measureText(label).width / 2;
        this.path([x, base, x, base + 4]).stroke();
        pen.textAlign = "center";
        if (x + half + 10 < titleStart) pen.fillText(label, Math.max(x, half + 4), base + 13);
      }
      pen.textAlign = "right";
      pen.fillText(panel.xAxis.title, left + width, base + 13);
    }
    if (panel.yAxis) {
      pen.textAlign = "right";
      for (const [value, label] of ticks(
        Math.min(y0, y1),
        Math.max(y0, y1),
        height / 21,
        panel.yAxis.unit,
      )) {
        const y = originY + value * scaleY;
        this.path([left - 5, y, left - 1, y]).stroke();
        pen.fillText(`${panel.yAxis.title} ${label}`.trim(), left - 8, y);
      }
    }
  }

  /** Outline the marks of the lit group, and return them with their rectangles. */
  light(layer, group) {
    const { pen } = this;
    const lit = [];
    pen.strokeStyle = this.role("ink");
    pen.lineWidth = 2.5;
    for (const i of litMarks(layer, group, this.step)) {
      const box = clipped(rectangle(layer, i), layer.panel.box);
      if (!box) continue;
      const [w, h] = [Math.max(box[2], SMALLEST_RING), Math.max(box[3], SMALLEST_RING)];
      pen.strokeRect(box[0] + (box[2] - w) / 2, box[1] + (box[3] - h) / 2, w, h);
      lit.push({ i, box });
    }
    return lit;
  }

  link([ax, ay, aw, ah], [bx, by, bw], lane) {
    const { pen } = this;
    const [x0, y0, x1, y1] = [ax + aw / 2, ay + ah, bx + Math.min(bw / 2, 14), by - 2];
    pen.strokeStyle = pen.fillStyle = this.role("accent");
    pen.lineWidth = 2;
    this.path([x0, y0, x0, lane, x1, lane, x1, y1 - 6]).stroke();
    this.path([x1 - 5, y1 - 8, x1 + 5, y1 - 8, x1, y1]).fill();
  }

  carry(layer, sources, targets, travel) {
    const eased = travel * travel * (3 - 2 * travel);
    sources.slice(0, Math.min(targets.length, 256)).forEach(({ i, box }, k) => {
      const moving = box.map((value, side) => value + (targets[k].box[side] - value) * eased);
      const color = at(layer.color, i);
      this.pen.fillStyle = this.colors[color];
      this.pen.fillRect(...moving);
      this.label(textAt(layer.label, i), moving, this.colors[this.document.labelOn[color]], layer);
    });
  }
}

function isNumber(line) {
  return /^[-+(]?\d/.test(line) && line.length < 24;
}

function bounds(lit) {
  const edge = (pick, side) => pick(...lit.map(({ box }) => side(box)));
  const [x, y] = [edge(Math.min, (box) => box[0]), edge(Math.min, (box) => box[1])];
  return [
    x,
    y,
    edge(Math.max, (box) => box[0] + box[2]) - x,
    edge(Math.max, (box) => box[1] + box[3]) - y,
  ];
}
