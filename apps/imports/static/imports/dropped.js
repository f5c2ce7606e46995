// The files of whatever was dropped, a folder too, each with its path.
export async function filesIn(entry) {
  if (entry instanceof File) return [{ file: entry, path: entry.name }];
  if (entry.isFile) return [{ file: await new Promise(entry.file.bind(entry)), path: entry.fullPath.slice(1) }];
  const reader = entry.createReader();
  const found = [];
  for (let part; (part = await new Promise(reader.readEntries.bind(reader))).length; ) {
    found.push(...(await Promise.all(part.map(filesIn))));
  }
  return found.flat();
}
