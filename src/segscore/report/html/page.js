// Names sort as text and the other columns by number, with undefined scores last in both directions.
const names = new Intl.Collator(undefined, { numeric: true });

for (const table of document.querySelectorAll("table.sortable")) {
  const headings = [...table.tHead.rows[0].cells];
  const body = table.tBodies[0];
  headings.forEach((heading, column) => {
    const button = document.createElement("button");
    button.append(...heading.childNodes);
    heading.append(button);
    heading.addEventListener("click", () => {
      const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
      headings.forEach((each) => each.removeAttribute("aria-sort"));
      heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
      const rows = [...body.rows].sort((first, second) => {
        const [a, b] = [first.cells[column], second.cells[column]];
        if (column === 0) return sign * names.compare(a.textContent, b.textContent);
        const [x, y] = [Number(a.dataset.order), Number(b.dataset.order)];
        return isNaN(x) - isNaN(y) || sign * (x - y) || 0;
      });
      body.append(...rows);
    });
  });
}
