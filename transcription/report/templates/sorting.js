// A click on a heading sorts by its column, and a second one reverses that. The first column is
// text and the others are numbers. Cells without a number go last either way.
for (const table of document.querySelectorAll("table.sortable")) {
  const headings = [...table.tHead.rows[0].cells];
  headings.forEach((heading, column) => heading.addEventListener("click", () => {
    const sign = heading.ariaSort === "ascending" ? -1 : 1;
    const text = (row) => row.cells[column].textContent;
    const number = (row) => parseFloat(text(row));
    const order = column === 0
      ? (a, b) => sign * text(a).localeCompare(text(b), undefined, { numeric: true })
      : (a, b) => isNaN(number(a)) - isNaN(number(b)) || sign * (number(a) - number(b));
    const body = table.tBodies[0];
    for (const row of [...body.rows].sort(order)) body.append(row);
    for (const other of headings) other.removeAttribute("aria-sort");
    heading.ariaSort = sign > 0 ? "ascending" : "descending";
  }));
}
