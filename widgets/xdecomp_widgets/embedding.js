// BokehJS, evaluated once for each page. It stays off `window.Bokeh`, where it would
// clash with the copy that another library loads.
function loadBokeh({version, packed}) {
  const unpack = async () => {
    const bytes = Uint8Array.from(atob(packed), letter => letter.charCodeAt(0));
    const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
    const scope = {};
    new Function(await new Response(stream).text()).call(scope);
    scope.Bokeh.set_log_level("warn");
    return scope.Bokeh;
  };
  globalThis.xdecompBokeh ??= {};
  return (globalThis.xdecompBokeh[version] ??= unpack());
}

// Notebooks build outputs off the page and take far cells off it, so this waits until the box has a size.
// Bokeh's `embed_item` would refuse a box that leaves the page meanwhile.
async function embed(Bokeh, item, box) {
  await new Promise(resolve => {
    const observer = new ResizeObserver(() => box.clientWidth && resolve(observer.disconnect()));
    observer.observe(box);
  });
  return Bokeh.embed.add_document_standalone(Bokeh.require("document").Document.from_json(item.doc), box);
}

// An output can be on the page twice, so each run of its script takes one that still has its notice.
async function drawOutput(name, library, items) {
  const notice = document.querySelector(`.${name} > p`);
  if (!notice) return;
  const output = notice.parentElement;
  notice.remove();
  const Bokeh = await loadBokeh(library);
  for (const [place, item] of items.entries()) await embed(Bokeh, item, output.children[place]);
}
