// Each view starts if the report has its data.

const data = await unpack(JSON.parse(document.getElementById("data").textContent));
if (data.timeline) {
  const timelines = new Timelines(document.getElementById("timelines"), data.timeline);
  if (data.timeline.metrics.length) {
    new Histograms(document.getElementById("histogram"), data.timeline, (chosen) => timelines.choose(chosen));
  }
}
if (data.matrix) new Matrix(document.getElementById("matrix"), data.matrix);
if (data.sweep) new Sliders(document.getElementById("sliders"), data.sweep);
// In a notebook's frame, a link to "#section" would load the notebook's own address.
for (const link of document.querySelectorAll("nav a")) {
  link.onclick = (event) => (event.preventDefault(), document.querySelector(link.getAttribute("href")).scrollIntoView());
}
document.body.dataset.ready = "yes";
