// The runs' timelines, which zoom and pan together.

const FINEST_SPAN = 1e-7;
const MOST_LINES = 1500;

class Timelines {
  constructor(root, data) {
    Object.assign(this, { root, data, mode: data.modes[0], chosen: null });
    this.options = { messages: false, path: false, aligned: true };
    this.longest = Math.max(FINEST_SPAN, ...data.runs.map((run) => run.runtime));
    [this.from, this.span] = [0, this.longest];
    this.rowHeight = rowHeightFor(data.rows.length, data.runs.length > 2 ? 170 : 230);
    this.legend = element("div", { className: "legend" });
    this.panels = data.runs.map((run) => this.makePanel(run));
    root.append(this.makeControls(), ...this.panels.map((panel) => panel.node), this.legend);
    keepDrawn(root, () => this.draw());
  }

  makeControls() {
    const option = (key, text) =>
      toggle(text, this.options[key], (checked) => ((this.options[key] = checked), this.draw()));
    const button = (text, ariaLabel, onclick) => element("button", { ariaLabel, onclick }, text);
    const { modes, runs } = this.data;
    const { excerpt } = runs[0];
    return element("div", { className: "controls" },
      chooser("Colour by", modes.map((mode) => mode.name), (index) => ((this.mode = modes[index]), this.draw())),
      element("span", {},
        button("+", "Zoom in", () => this.zoom(0.5, 0.5)),
        button("−", "Zoom out", () => this.zoom(2, 0.5)),
        button("Whole run", "Whole run", () => this.show(0, this.longest)),
        ...(excerpt ? [button("Excerpt", "Excerpt", () => this.show(excerpt[0], Math.max(FINEST_SPAN, excerpt[1] - excerpt[0])))] : [])),
      ...(runs[0].messages.begin.length ? [option("messages", "Messages")] : []),
      ...(runs[0].path ? [option("path", "Critical path")] : []),
      ...(runs.some((run) => run.anchors) ? [option("aligned", "Line runs up at the left edge, call for call")] : []));
  }

  makePanel(run) {
    const canvas = element("canvas", { tabIndex: 0, role: "img", ariaLabel: `Timeline: ${run.title}` });
    const cursor = element("div", { className: "cursor", hidden: true });
    const node = element("div", { className: "run" }, element("h4", {}, run.title), canvas, cursor);
    const tracks = Object.fromEntries(Object.entries(run.tracks).map(([key, track]) => [key, new Track(track, run.tick)]));
    const panel = { run, canvas, cursor, node, tracks };
    this.listen(panel);
    return panel;
  }

  listen(panel) {
    const { canvas } = panel;
    const place = (event) => (event.offsetX - MARGIN) / (canvas.clientWidth - MARGIN);
    let grabbed = null;
    canvas.addEventListener("wheel", (event) => {
      if (event.deltaY > 0 && this.span >= this.longest) return; // let the page scroll on
      event.preventDefault();
      if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) this.pan(event.deltaX / canvas.clientWidth);
      else this.zoom(Math.exp(clamp(event.deltaY * (event.deltaMode ? 30 : 1), -300, 300) / 300), clamp(place(event), 0, 1));
    }, { passive: false });
    canvas.onpointerdown = (event) => ((grabbed = place(event)), canvas.setPointerCapture(event.pointerId));
    canvas.onpointerup = canvas.onpointercancel = () => (grabbed = null);
    canvas.onpointerleave = (event) => this.point(event, null);
    canvas.onpointermove = (event) => {
      if (grabbed === null) return this.point(event, this.describe(panel, place(event), event.offsetY));
      this.pan(grabbed - place(event));
      grabbed = place(event);
      this.point(event, null);
    };
    canvas.ondblclick = () => this.show(0, this.longest);
    canvas.onkeydown = (event) => {
      const zoom = { "+": 0.5, "=": 0.5, "-": 2 }[event.key];
      const pan = { ArrowLeft: -0.2, ArrowRight: 0.2 }[event.key];
      if (zoom) this.zoom(zoom, 0.5);
      if (pan) this.pan(pan);
    };
  }

  zoom(factor, place) {
    const span = clamp(this.span * factor, FINEST_SPAN, this.longest);
    this.show(this.from + (this.span - span) * place, span);
  }

  pan(widths) {
    this.show(this.from + widths * this.span, this.span);
  }

  show(from, span) {
    [this.from, this.span] = [clamp(from, 0, this.longest - span), span];
    this.frame ??= requestAnimationFrame(() => ((this.frame = null), this.draw()));
  }

  choose(chosen) {
    this.chosen = chosen;
    this.draw();
  }

  // Runs drift apart; anchors pair the first run's times with this one's at the same MPI calls.
  startOf({ anchors }) {
    if (!anchors || !this.options.aligned) return this.from;
    const next = anchors.first.findIndex((time) => time > this.from);
    if (next < 0) return anchors.own.at(-1) + this.from - anchors.first.at(-1);
    const part = (this.from - anchors.first[next - 1]) / (anchors.first[next] - anchors.first[next - 1]);
    return anchors.own[next - 1] + part * (anchors.own[next] - anchors.own[next - 1]);
  }

  point(event, lines) {
    showTooltip(event, lines);
    for (const { cursor } of this.panels) {
      cursor.hidden = !lines;
      cursor.style.left = `${event.offsetX}px`;
    }
  }

  describe({ run, tracks }, place, y) {
    const row = Math.floor(y / this.rowHeight);
    if (place < 0 || row < 0 || row >= this.data.rows.length) return null;
    const time = this.startOf(run) + place * this.span;
    const { activity, region } = tracks;
    const [index, inside] = [activity.at(row, time), region?.at(row, time) ?? null];
    const lines = [index === null ? "Nothing recorded" : activity.names[activity.label[index]]];
    lines.push(`rank ${this.data.rows[row]}, at ${seconds(time, 4 + Math.round(Math.log10(this.longest / this.span)))}`);
    if (index !== null) lines.push(`lasts ${seconds(activity.duration?.[index] ?? activity.end[index] - activity.begin[index])}`);
    if (inside !== null) lines.push(`in ${region.names[region.label[inside]]}`);
    this.data.metrics.forEach((metric, which) => {
      const code = activity.codes[which][index] ?? NO_VALUE;
      if (!metric.isTime && code !== NO_VALUE) lines.push(`${metric.name}: ${quantity(valueOf(metric, code))}`);
    });
    return lines;
  }

  scene({ tracks }) {
    const { mode, chosen, data } = this;
    const scene = { track: tracks[mode.track] ?? tracks.activity, chosenTrack: tracks.activity };
    if (mode.metric === undefined) {
      const layers = scene.track.layers[mode.name];
      Object.assign(scene, { colours: mode.colours, layerOf: (track, index) => layers?.[track.label[index]] ?? -1 });
    } else {
      const steps = data.metrics[mode.metric].edges.length * STEPS_IN_BIN - STEPS_IN_BIN;
      scene.colours = data.gradient;
      scene.layerOf = (track, index) => {
        const code = track.codes[mode.metric][index];
        return code === NO_VALUE ? -1 : Math.floor((code / steps) * data.gradient.length);
      };
    }
    if (chosen) {
      scene.isChosen = (track, index, row) => {
        const bin = Math.floor(track.codes[chosen.metric][index] / STEPS_IN_BIN);
        return chosen.rows[0] <= row && row <= chosen.rows[1] && chosen.bins[0] <= bin && bin <= chosen.bins[1];
      };
    }
    return scene;
  }

  draw() {
    const notes = this.panels.map((panel) => this.drawPanel(panel));
    Object.assign(this.root.dataset, { from: this.from, span: this.span });
    const [begin, end] = this.data.runs[0].excerpt ?? [0, Infinity];
    const sampled = this.from < begin - FINEST_SPAN || this.from + this.span > end + FINEST_SPAN ? "Sampled, except above the black bar. " : "";
    this.legend.replaceChildren(...this.legendEntries(), element("span", { className: "note" }, sampled, notes[0]));
  }

  legendEntries() {
    if (this.mode.metric !== undefined) {
      const { labels } = this.data.metrics[this.mode.metric];
      return [rampLegend(this.data.gradient, `up to ${labels[1]}`, `${labels.at(-2)} and more`)];
    }
    return this.mode.legend.map(([name, colour]) => {
      const swatch = element("i");
      swatch.style.background = colour;
      return element("span", {}, swatch, name);
    });
  }

  drawPanel(panel) {
    const { canvas, run } = panel;
    const height = this.data.rows.length * this.rowHeight;
    const context = freshContext(canvas, height + AXIS);
    const [from, left] = [this.startOf(run), Math.round(MARGIN * devicePixelRatio)];
    const lines = Math.max(1, Math.round(this.rowHeight * devicePixelRatio));
    const image = paintRows(this.scene(panel), from, from + this.span, canvas.width - left, lines);
    const painted = new OffscreenCanvas(image.width, image.height);
    painted.getContext("2d").putImageData(image, 0, 0);
    const width = canvas.clientWidth - MARGIN;
    context.imageSmoothingEnabled = false;
    context.drawImage(painted, MARGIN, 0, width, height);
    labelRows(context, this.data.rows, 0, this.rowHeight);
    const x = (time) => MARGIN + ((time - from) / this.span) * width;
    const y = (row) => (row + 0.5) * this.rowHeight;
    if (run.excerpt) { // its finer grain must not pass for a phase of the program
      const [start, stop] = run.excerpt.map((time) => Math.max(MARGIN, x(time)));
      Object.assign(context, { fillStyle: INK }).fillRect(start, height + 1, stop - start, 3);
    }
    drawTimeAxis(context, from, this.span, width, x, height);
    context.rect(MARGIN, 0, width, height);
    context.clip();
    if (this.options.path && run.path) drawPath(context, run.path, from, from + this.span, x, y);
    return this.options.messages ? drawMessages(context, run.messages, from, from + this.span, x, y) : "";
  }
}

function drawTimeAxis(context, from, span, width, x, top) {
  const least = (span * 110) / width;
  const step = [1, 2, 5, 10].map((first) => first * 10 ** Math.floor(Math.log10(least))).find((size) => size >= least);
  for (let tick = Math.ceil(from / step); tick * step <= from + span; tick++) {
    const at = x(tick * step);
    label(context, seconds(tick * step, 12), at, top + 14, at > MARGIN + width - 30 ? "right" : "center");
    context.fillRect(at - 0.5, top, 1, 5);
  }
}

function drawMessages(context, { begin, end, sender, receiver, note }, from, to, x, y) {
  const visible = [...begin.keys()].filter((index) => begin[index] <= to && end[index] >= from);
  context.beginPath();
  for (const index of visible.slice(0, MOST_LINES)) { // they are stored in random order
    context.moveTo(x(begin[index]), y(sender[index]));
    context.lineTo(x(end[index]), y(receiver[index]));
    context.arc(x(end[index]), y(receiver[index]), 1, 0, 7);
  }
  Object.assign(context, { strokeStyle: INK, lineWidth: 0.7, globalAlpha: visible.length > 300 ? 0.4 : 0.9 }).stroke();
  if (visible.length <= MOST_LINES) return note;
  return `${counted(MOST_LINES)} of ${counted(visible.length)} messages are drawn; zoom in for all. ${note}`;
}

function drawPath(context, { begin, end, row }, from, to, x, y) {
  const [stretches, jumps] = [new Path2D(), new Path2D()];
  for (let index = 0; index < begin.length; index++) {
    if (end[index + 1] < from || begin[index - 1] > to) continue;
    const [left, right] = [begin[index], end[index]].map((time) => clamp(x(time), -1e5, 1e5));
    stretches.moveTo(left, y(row[index]));
    stretches.lineTo(right, y(row[index]));
    jumps.lineTo(left, y(row[index]));
    jumps.lineTo(right, y(row[index]));
  }
  for (const [path, strokeStyle, lineWidth] of [[stretches, "#fff", 5], [jumps, INK, 0.6], [stretches, INK, 3]]) {
    Object.assign(context, { strokeStyle, lineWidth }).stroke(path);
  }
}
