const timeFormat = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });

function localize(root) {
  for (const time of root.querySelectorAll("time")) {
    time.textContent = timeFormat.format(new Date(time.dateTime));
    time.title = time.dateTime;
  }
}

localize(document);
