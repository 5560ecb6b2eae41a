// Shows the widget's `figure`, which is always a whole figure: a page that is reloaded needs nothing else.
async function render({model, el, host}) {
  const [library, source] = await Promise.all(["library", "figure"].map(name => host.getModel(model.get(name))));
  const Bokeh = await loadBokeh(JSON.parse(library.get("value")));
  let shown = null, drawing = false, removed = false;

  const spans = figure => [figure.x_range, figure.y_range].map(({start, end}) => ({start, end}));

  function discard(drawn) {
    if (!drawn) return;
    Bokeh.documents.splice(Bokeh.documents.indexOf(drawn.figure.document), 1);
    drawn.views.roots.forEach(view => view.remove());
    drawn.box.remove();
  }

  function listen(figure) {
    const within = (value, {start, end}) => Math.min(start, end) <= value && value <= Math.max(start, end);
    figure.subscribed_events = new Set(["tap", "selectiongeometry"]);
    figure.document.on_event("tap", (_, {x, y}) => {
      if (within(x, figure.x_range) && within(y, figure.y_range)) model.send({x: [x, x], y: [y, y]});
    });
    figure.document.on_event("selectiongeometry", (_, {geometry: {type, x0, x1, y0, y1}, final}) => {
      if (final && type == "rect") model.send({x: [x0, x1], y: [y0, y1]});
    });
  }

  // The new figure is drawn out of sight, so that the old one never gives way to a blank.
  async function draw(text) {
    const box = el.appendChild(document.createElement("div"));
    if (shown) box.style.cssText = "position: absolute; top: 0; width: 100%; opacity: 0";
    const views = await embed(Bokeh, JSON.parse(text), box);
    const [view] = views.roots, figure = view.model, frame = JSON.stringify(spans(figure));
    if (shown?.frame == frame && JSON.stringify(spans(shown.figure)) != frame) {
      // The same axes as before keep their zoom.
      const [across, up] = spans(shown.figure);
      figure.x_range.setv(across);
      figure.y_range.setv(up);
    }
    listen(figure);
    await view.ready;
    discard(shown);
    box.style.cssText = "";
    shown = {text, box, views, figure, frame};
  }

  // Figures that arrive during a drawing are skipped, but for the last.
  async function update() {
    if (drawing) return;
    drawing = true;
    try {
      while (!removed && source.get("value") && source.get("value") != shown?.text) await draw(source.get("value"));
    } finally {
      drawing = false;
    }
    if (removed) shown = discard(shown);
  }

  el.style.position = "relative";
  source.on("change:value", update);
  update();
  return () => {
    removed = true;
    update();
  };
}

export default {render};
