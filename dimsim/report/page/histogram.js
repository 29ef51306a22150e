// Rank by value histograms. Dragging over cells lights their bursts up in the timelines.

const TOTALS = 46; // the height of the bars for all ranks together

class Histograms {
  constructor(root, data, onChoose) {
    Object.assign(this, { data, onChoose, which: 0, chosen: null });
    this.rowHeight = rowHeightFor(data.rows.length, 170);
    this.canvas = element("canvas", { role: "img", ariaLabel: "Histogram of bursts" });
    this.status = element("span", { id: "selection", role: "status" });
    this.clear = element("button", { onclick: () => this.choose(null) }, "Clear");
    this.legend = element("div", { className: "legend" });
    const names = data.metrics.map((metric) => metric.name);
    const metrics = chooser("Histogram of", names, (index) => ((this.which = index), this.choose(null)));
    root.append(element("div", { className: "controls" }, metrics, this.status, this.clear), this.canvas, this.legend);
    this.listen();
    keepDrawn(root, () => this.draw());
  }

  get metric() {
    return this.data.metrics[this.which];
  }

  get bins() {
    return this.metric.edges.length - 1;
  }

  // The row is null in the bars, which stand for all rows.
  cellAt({ offsetX, offsetY }) {
    const bin = Math.floor(((offsetX - MARGIN) / (this.canvas.clientWidth - MARGIN)) * this.bins);
    const row = Math.floor((offsetY - TOTALS) / this.rowHeight);
    return { bin: clamp(bin, 0, this.bins - 1), row: row < 0 ? null : Math.min(row, this.data.rows.length - 1) };
  }

  between(one, other) {
    const ends = (key) => [Math.min(one[key], other[key]), Math.max(one[key], other[key])];
    const allRows = one.row === null || other.row === null;
    return { metric: this.which, bins: ends("bin"), rows: allRows ? [0, this.data.rows.length - 1] : ends("row") };
  }

  listen() {
    const { canvas } = this;
    let first = null;
    canvas.onpointerdown = (event) => {
      canvas.setPointerCapture(event.pointerId);
      first = this.cellAt(event);
      this.choose(this.between(first, first));
    };
    canvas.onpointerup = canvas.onpointercancel = () => (first = null);
    canvas.onpointerleave = (event) => showTooltip(event, null);
    canvas.onpointermove = (event) => {
      const cell = this.cellAt(event);
      if (first) this.choose(this.between(first, cell));
      showTooltip(event, first ? null : this.describe(this.between(cell, cell)));
    };
  }

  describe({ bins, rows }) {
    const { name, labels, count, time } = this.metric;
    const names = this.data.rows;
    const total = (cells) => sum(cells.slice(rows[0], rows[1] + 1).flatMap((row) => row.slice(bins[0], bins[1] + 1)));
    return [
      `${name} ${labels[bins[0]]} to ${labels[bins[1] + 1]}`,
      rows[0] === rows[1] ? `rank ${names[rows[0]]}` : `ranks ${names[rows[0]]} to ${names[rows[1]]}`,
      `${counted(total(count))} bursts, ${seconds(total(time))}`,
    ];
  }

  choose(chosen) {
    if (chosen && JSON.stringify(chosen) === JSON.stringify(this.chosen)) return;
    this.chosen = chosen;
    this.draw();
    this.onChoose(chosen);
  }

  draw() {
    const { data, metric, chosen, rowHeight, bins } = this;
    const bottom = TOTALS + data.rows.length * rowHeight;
    const context = freshContext(this.canvas, bottom + AXIS);
    const width = (this.canvas.clientWidth - MARGIN) / bins;
    const fill = (fillStyle, bin, top, height) =>
      Object.assign(context, { fillStyle }).fillRect(MARGIN + bin * width, top, width - 1, height);
    const [fullest, tallest] = [Math.max(...metric.time.flat()) || 1, Math.max(...metric.totals) || 1];
    for (let bin = 0; bin < bins; bin++) {
      const height = ((TOTALS - 8) * metric.totals[bin]) / tallest;
      fill("#0072b2", bin, TOTALS - 4 - height, height);
      data.rows.forEach((_, row) => {
        const colour = metric.count[row][bin] ? shade(data.amounts, (metric.time[row][bin] / fullest) ** 0.6) : "#f4f6f9";
        fill(colour, bin, TOTALS + row * rowHeight, rowHeight - (rowHeight >= 6));
      });
    }
    label(context, "all", MARGIN - 8, TOTALS / 2, "right");
    labelRows(context, data.rows, TOTALS, rowHeight);
    for (let bin = 0; bin < bins; bin += Math.ceil(90 / width)) {
      label(context, metric.labels[bin], MARGIN + bin * width, bottom + 14, "center");
      context.fillRect(MARGIN + bin * width - 1, bottom, 1, 5);
    }
    if (chosen) {
      const [columns, rows] = [chosen.bins, chosen.rows].map(([low, high]) => high - low + 1);
      Object.assign(context, { strokeStyle: "#d55e00", lineWidth: 2 });
      context.strokeRect(MARGIN + chosen.bins[0] * width, TOTALS + chosen.rows[0] * rowHeight, columns * width - 1, rows * rowHeight);
    }
    this.status.textContent = chosen ? this.describe(chosen).join(", ") : "Drag over cells or bars to light their bursts up in the timelines.";
    this.status.className = chosen ? "" : "note";
    this.clear.style.visibility = chosen ? "" : "hidden";
    this.legend.replaceChildren(rampLegend(data.amounts, "time in a cell: 0", seconds(fullest, 3)));
  }
}

const sum = (values) => values.reduce((total, value) => total + value, 0);
