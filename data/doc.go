// Package data turns records and files into batches that fit a model, and the model's outputs into
// answers in the user's own labels.
//
// A [Task] says what a model takes. A [Schema] says how the data becomes that: its columns and their
// categories, the labels in the model's order, the rule for missing values, and how pictures are
// prepared. A schema is fitted once and then is a contract. It travels in checkpoints and exports, and
// every later file or request is read against it. What the model itself says outranks any guess.
//
// There are three ways in:
//
//   - [NewCodec] opens an export for a service: it encodes records and decodes answers.
//   - [Load] reads a whole [Source] into a [Set], which gives shuffled batches by epochs.
//   - [OpenStream] gives a table's rows one by one, as they arrive.
//
// [Records] is a source in memory. Each format of file has a package of its own below this one, and
// package files picks among them. Nothing is printed: what was assumed comes back as a [Note].
package data
