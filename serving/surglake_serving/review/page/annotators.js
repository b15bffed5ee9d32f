// A surgery's annotators, side by side. They show only on request, since seeing them ends working blind.
import { card, count, h, show } from "../charts/dom.js";
import { lane, ribbon } from "../charts/ribbons.js";
import { agreementTables, askAgreement } from "./agreement.js";
import { note } from "./navigation.js";
import { button, load } from "./states.js";
import { stretchMarks } from "./tracks.js";

export function createAnnotators(view, parameters, signal, onToggle) {
  const { surgery, key } = view;
  const [lanes, figures] = [h("div"), h("div", { class: "stack" })];
  const panel = card("Agreement on this video", null, figures);
  const toggle = button("", () => {
    note({ annotators: view.showsAnnotators ? null : 1 });
    draw();
    onToggle();
  });

  function draw() {
    view.showsAnnotators = parameters.has("annotators") && surgery.annotators.length > 0;
    toggle.hidden = !surgery.annotators.length;
    show(toggle, view.showsAnnotators ? "Hide annotators" : `Show ${count(surgery.annotators.length, "annotator")}`);
    panel.hidden = !view.showsAnnotators;
    if (!view.showsAnnotators) return show(lanes);
    show(
      lanes,
      surgery.annotators.map(([name, segments]) =>
        lane(h("span", { title: name }, name), ribbon(segments, surgery.duration_s, view.colourOf)),
      ),
      surgery.annotators.length > 1 &&
        lane(h("span", { class: "note" }, "Annotators differ"), stretchMarks(surgery.disputes, surgery.duration_s)),
    );
    load(figures, async () => agreementTables(await askAgreement({ ...key, model: view.model?.name }, signal)));
  }

  return { lanes, panel, toggle, draw };
}
