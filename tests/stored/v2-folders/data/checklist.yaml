{
 "questions": [
  {
   "id": "shape",
   "question": "What is the shape?",
   "categories": [
    "circle",
    "square"
   ]
  },
  {
   "id": "colour",
   "question": "What colour is it?",
   "categories": [
    "red",
    "green",
    "blue"
   ]
  }
 ]
}
