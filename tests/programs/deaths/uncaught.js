// node --abort-on-uncaught-exception uncaught.js weigh|book: two bugs.
function weighParcel(parcel) {
  return parcel.box.grams;
}

function bookTruck() {
  throw new RangeError("no truck is free");
}

setTimeout(() => (process.argv[2] === "weigh" ? weighParcel({}) : bookTruck()), 1);
