// The button that downloads one case's report.
import { h, show } from "../charts/dom.js";
import { request } from "./api.js";
import { pictureQuery } from "./reveal.js";
import { button } from "./states.js";

export function reportButton(key) {
  const problem = h("small", { class: "problem", role: "alert" });
  const ask = button("Report", download, { title: "Download a page to print or hand on" });

  async function download() {
    ask.disabled = true;
    show(problem);
    try {
      const response = await request("review/api/report", { ...key, ...pictureQuery() });
      const name = decodeURIComponent(response.headers.get("Content-Disposition").split("''")[1]);
      const href = URL.createObjectURL(await response.blob());
      h("a", { href, download: name }).click();
      setTimeout(() => URL.revokeObjectURL(href), 10_000);
    } catch (error) {
      show(problem, error.message);
    }
    ask.disabled = false;
  }
  return h("span", { class: "field" }, ask, problem);
}
