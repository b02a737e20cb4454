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
        const [x, y] = [a, b].map((cell) => Number(cell.dataset.order?.replace("inf", "Infinity")));
        return isNaN(x) - isNaN(y) || sign * (x - y) || 0;
      });
      body.append(...rows);
    });
  });
}

// The list, or a name in a table of classes, chooses whose worst samples are shown.
const chosen = document.getElementById("chosen");
if (chosen) {
  const galleries = document.querySelectorAll(".gallery");
  const show = () => galleries.forEach((gallery, k) => (gallery.hidden = k !== chosen.selectedIndex));
  const places = new Map([...chosen.options].slice(1).map((option) => [option.textContent, option.index]));
  chosen.addEventListener("change", show);
  show();
  for (const cell of document.querySelectorAll("table.sortable tbody td:first-child")) {
    const name = cell.textContent;
    const isGroup = cell.closest("table").tHead.rows[0].cells[0].textContent === "group";
    const known = [...(isGroup ? [] : [name]), `${name} (group)`, name.replace(/ \*$/, "")].find((each) => places.has(each));
    if (known === undefined) continue;
    cell.classList.add("choice");
    cell.addEventListener("click", () => {
      chosen.selectedIndex = places.get(known);
      show();
      document.getElementById("worst").scrollIntoView();
    });
  }
}
