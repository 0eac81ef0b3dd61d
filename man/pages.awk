# Makes section 3 of the manual in the folder `out`: each page of calls/ with its synopsis and forms, and a file that
# leads to it for each name. A call's stem is its name without prefix, context, type, size and scope. A page claims stems
# in a comment line that begins with "calls:", and each must be claimed once.
#   awk -v out=FOLDER -f pages.awk PAGE... part=all LIST part=one LIST part=generics generics.h
function die(message) { print "pages.awk: " message >"/dev/stderr"; failed = 1; exit 1 }
function trim(text) { gsub(/^[ \n]+|[ \n]+$/, "", text); return text }

# Also sets `type` and `context`.
function stem_of(name,    stem, plan, plain) {
  stem = name
  sub(/_(warp|block|on_stream)$/, "", stem)
  sub(/^shmemx?_/, "", stem)
  plain = name
  context = sub(/_ctx_/, "_", plain) && plain in known
  if (context) sub(/^ctx_/, "", stem)
  plan = sub(/^plan_/, "", stem)
  type = substr(stem, 1, index(stem, "_") - 1)
  if (type in types || type == "TYPENAME") stem = substr(stem, length(type) + 2); else type = ""
  sub(/[0-9]+/, "SIZE", stem)
  return (plan ? "plan_" : "") stem
}

function page_of(stem,    page, found) {
  if (stem in owner) return owner[stem]
  for (page in claims) if (stem ~ claims[page]) { if (found) die(found " and " page " both claim " stem); found = page }
  if (!found) die("no page in man/calls claims " stem)
  return owner[stem] = found
}

function alias(name,    page, file) {
  page = page_of(stem_of(name))
  if (name ".3" == page) return
  file = out "/" name ".3"
  print ".so man3/" page >file
  close(file)
}

function add(list, key, word) { if (!index(", " list[key] ",", ", " word ",")) list[key] = list[key] (list[key] == "" ? "" : ", ") word }

FNR == 1 && part == "" { page = FILENAME; sub(/.*\//, "", page) }
part == "" { if ($2 == "calls:") claims[page] = "^(" $3 ")$"; else text[page] = text[page] $0 "\n" }
part == "generics" && $1 == "#define" && sub(/\(.*/, "", $2) && $2 ~ /^shmem_/ { generics[$2] }
part == "all" || part == "one" { list[part] = list[part] " " $0 }

END {
  if (failed) exit 1
  count = split(list["all"], rows, "@")
  for (i = 2; i <= count; ++i) {
    split(rows[i], field, "|")
    place[i] = trim(field[1]); name[i] = trim(field[3])
    if (place[i] == "type") types[substr(name[i], 2)]; else known[name[i]]
  }
  words["anywhere"] = words["host"] = "the host"; words["Thread"] = "a kernel's thread"
  words["Warp"] = "a warp"; words["Block"] = "a block"; words["stream"] = "a stream"
  for (i = 2; i <= count; ++i) {
    if (place[i] == "type") continue
    alias(name[i])
    stem = stem_of(name[i])
    add(places, stem, words[place[i]])
    if (place[i] == "anywhere") add(places, stem, words["Thread"])
    if (type != "") add(types_of, stem, type)
    if (context) has_context[stem]
  }
  for (generic in generics) alias(generic)

  count = split(list["one"], rows, "@")
  for (i = 2; i <= count; ++i) {
    split(rows[i], field, "|")
    call = trim(field[3]); stem = stem_of(call)
    if (stem in shown) continue
    shown[stem]; page = page_of(stem)
    sub(/[0-9]+/, "SIZE", call)
    parameters = trim(field[4])
    gsub(/^\( *| *\)$/, "", parameters); gsub(/ *, */, "\" \"", parameters); gsub(/kshmem_stream/, "stream", parameters)
    synopsis[page] = synopsis[page] ".Ft " trim(field[2]) "\n.Fn " call " \"" parameters "\"\n"
    forms = "From " places[stem] "." (stem in has_context ? "\nAlso with a context." : "")
    if (stem in types_of) { names = types_of[stem]; gsub(/, /, ",\n", names); forms = forms "\nTYPENAME is one of\n" names "." }
    if (!((page, forms) in alike)) order[page, ++kinds[page]] = forms
    alike[page, forms] = alike[page, forms] (alike[page, forms] == "" ? "" : " ,\n") ".Fn " call
  }

  for (page in text) {
    file = out "/" page
    lines = split(text[page], line, "\n")
    for (i = 1; i < lines; ++i) {
      if (page in claims && line[i] == ".Sh DESCRIPTION")
        printf ".Sh SYNOPSIS\n.In %s\n%s", (page ~ /^shmemx/ ? "shmemx.h" : "shmem.h"), synopsis[page] >file
      if (page in claims && line[i] == ".Sh SEE ALSO") {
        print ".Sh FORMS\n.Xr kshmem 7\nsays how each form is spelt." >file
        for (k = 1; k <= kinds[page]; ++k) print ".Pp\n" alike[page, order[page, k]] " :\n.br\n" order[page, k] >file
      }
      print line[i] >file
    }
    close(file)
  }
}
