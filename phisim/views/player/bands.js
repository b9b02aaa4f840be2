// Which mark owns each pixel of a panel, with rows that are alike kept once, as one band.
// Thousands of blocks side by side in a bar then cost one row, however tall the bar is.

export class Bands {
  constructor(width, height) {
    Object.assign(this, { width, height });
    // By a band's top row: each pixel's mark or -1, and the row below its last.
    this.owners = Array(height).fill(null);
    this.bottoms = new Int32Array(height);
    this.owners[0] = new Int32Array(width).fill(-1);
    this.bottoms[0] = height;
  }

  fill(mark, left, top, right, bottom) {
    const { owners, bottoms } = this;
    if (owners[top] === null) this.cutAbove(top);
    if (bottom < this.height && owners[bottom] === null) this.cutAbove(bottom);
    for (let y = top; y < bottom; y = bottoms[y]) {
      const row = owners[y];
      for (let x = left; x < right; x++) row[x] = mark;
    }
  }

  cutAbove(y) {
    const { owners, bottoms } = this;
    let top = y;
    while (owners[top] === null) top--;
    owners[y] = owners[top].slice();
    [bottoms[y], bottoms[top]] = [bottoms[top], y];
  }

  /** From the top down. */
  list() {
    return this.owners.flatMap((owners, top) =>
      owners ? [{ owners, top, height: this.bottoms[top] - top }] : [],
    );
  }
}
