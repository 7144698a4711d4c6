// The out-of-line parts of libstdc++'s lists and trees. They relink nodes,
// which the shadow of a container has to mirror.

#define SYMBOL(name) __asm__(name)
#define LIST(name) SYMBOL("_ZNSt8__detail15_List_node_base" name)

typedef struct Link {
  struct Link *next, *previous;
} Link;

static inline void join(Link *first, Link *second) {
  first->next = second;
  second->previous = first;
}

void hook(Link *, Link *) LIST("7_M_hookEPS0_");
void hook(Link *node, Link *position) {
  join(position->previous, node);
  join(node, position);
}

void unhook(Link *) LIST("9_M_unhookEv");
void unhook(Link *node) { join(node->previous, node->next); }

void transfer(Link *, Link *, Link *) LIST("11_M_transferEPS0_S1_");
void transfer(Link *position, Link *first, Link *end) {
  if (position == end)
    return;
  Link *last = end->previous;
  join(first->previous, end);
  join(position->previous, first);
  join(last, position);
}

void reverse(Link *) LIST("10_M_reverseEv");
void reverse(Link *head) {
  Link *node = head;
  do {
    Link *next = node->next;
    node->next = node->previous;
    node->previous = next;
    node = next;
  } while (node != head);
}

/// Makes `head` lead the nodes from `first` to `last`, which `old` used to
/// lead.
static inline void adopt(Link *head, Link *first, Link *last, Link *old) {
  join(head, first == old ? head : first);
  join(first == old ? head : last, head);
}

void swap(Link *, Link *) LIST("4swapERS0_S1_");
void swap(Link *a, Link *b) {
  Link *first = a->next, *last = a->previous;
  adopt(a, b->next, b->previous, b);
  adopt(b, first, last, a);
}

// A red-black tree hangs from a red header, whose parent is the root and whose
// children are the first and the last node.

enum { Red, Black };
enum { Left, Right };

typedef struct Node {
  int color;
  struct Node *parent, *child[2];
} Node;

static inline int isRed(Node *node) { return node && node->color == Red; }

/// Computed, so that the analysis does not take it for a copy of unknown bytes.
static inline int colorOf(Node *node) { return node->color != Red; }

static inline int sideOf(Node *node) {
  return node->parent->child[Right] == node;
}

static inline Node *outermost(Node *node, int side) {
  while (node->child[side])
    node = node->child[side];
  return node;
}

static inline Node *step(Node *node, int side) {
  if (node->child[side])
    return outermost(node->child[side], !side);
  Node *parent = node->parent;
  while (node == parent->child[side]) {
    node = parent;
    parent = node->parent;
  }
  // Stepping past the last node, if that is the root, climbs beyond the header.
  return side == Right && node->child[Right] == parent ? node : parent;
}

static inline Node *stepBack(Node *node) {
  int isHeader = node->color == Red && node->parent->parent == node;
  return isHeader ? node->child[Right] : step(node, Left);
}

Node *increment(Node *)
    SYMBOL("_ZSt18_Rb_tree_incrementPSt18_Rb_tree_node_base");
Node *increment(Node *node) { return step(node, Right); }

Node *incrementConst(Node *)
    SYMBOL("_ZSt18_Rb_tree_incrementPKSt18_Rb_tree_node_base");
Node *incrementConst(Node *node) { return step(node, Right); }

Node *decrement(Node *)
    SYMBOL("_ZSt18_Rb_tree_decrementPSt18_Rb_tree_node_base");
Node *decrement(Node *node) { return stepBack(node); }

Node *decrementConst(Node *)
    SYMBOL("_ZSt18_Rb_tree_decrementPKSt18_Rb_tree_node_base");
Node *decrementConst(Node *node) { return stepBack(node); }

/// Puts `node`, which may be null, where `old` hangs.
static inline void replace(Node *old, Node *node, Node *header) {
  if (header->parent == old)
    header->parent = node;
  else
    old->parent->child[sideOf(old)] = node;
  if (node)
    node->parent = old->parent;
}

static inline void attach(Node *parent, int side, Node *node) {
  parent->child[side] = node;
  if (node)
    node->parent = parent;
}

/// Moves `node` down to the given side.
static inline void rotate(Node *node, int side, Node *header) {
  Node *riser = node->child[!side];
  attach(node, !side, riser->child[side]);
  replace(node, riser, header);
  attach(riser, side, node);
}

void insert(_Bool, Node *, Node *, Node *)
    SYMBOL("_ZSt29_Rb_tree_insert_and_rebalancebPSt18_Rb_tree_node_baseS0_RS_");
void insert(_Bool onLeft, Node *node, Node *parent, Node *header) {
  node->color = Red;
  node->child[Left] = node->child[Right] = 0;
  attach(parent, !onLeft, node);
  if (parent == header)
    header->parent = header->child[Right] = node;
  else if (parent == header->child[!onLeft])
    header->child[!onLeft] = node;

  while (node != header->parent && isRed(node->parent)) {
    Node *grandparent = node->parent->parent;
    int side = sideOf(node->parent);
    Node *uncle = grandparent->child[!side];
    grandparent->color = Red;
    if (isRed(uncle)) {
      node->parent->color = uncle->color = Black;
      node = grandparent;
      continue;
    }
    if (sideOf(node) != side) {
      node = node->parent;
      rotate(node, side, header);
    }
    node->parent->color = Black;
    rotate(grandparent, !side, header);
  }
  header->parent->color = Black;
}

/// Restores the balance when the paths through `node` lack one black node.
static inline void rebalance(Node *node, Node *parent, Node *header) {
  while (node != header->parent && !isRed(node)) {
    int side = parent->child[Left] != node;
    Node *sibling = parent->child[!side];
    if (isRed(sibling)) {
      sibling->color = Black;
      parent->color = Red;
      rotate(parent, side, header);
      sibling = parent->child[!side];
    }
    if (!isRed(sibling->child[Left]) && !isRed(sibling->child[Right])) {
      sibling->color = Red;
      node = parent;
      parent = node->parent;
      continue;
    }
    if (!isRed(sibling->child[!side])) {
      rotate(sibling, !side, header);
      sibling = parent->child[!side];
    }
    sibling->color = colorOf(parent);
    parent->color = sibling->child[!side]->color = Black;
    rotate(parent, side, header);
    break;
  }
  if (node)
    node->color = Black;
}

Node *erase(Node *, Node *)
    SYMBOL("_ZSt28_Rb_tree_rebalance_for_erasePSt18_Rb_tree_node_baseRS_");
Node *erase(Node *node, Node *header) {
  // What leaves its place is the node or, if it has two children, the next one.
  Node *moved = node;
  if (node->child[Left] && node->child[Right])
    moved = outermost(node->child[Right], Left);
  Node *orphan = moved->child[moved->child[Left] ? Left : Right];
  Node *parent = moved->parent;
  int lostColor = moved->color;
  replace(moved, orphan, header);
  if (moved != node) {
    replace(node, moved, header);
    attach(moved, Left, node->child[Left]);
    attach(moved, Right, node->child[Right]);
    moved->color = colorOf(node);
    if (parent == node)
      parent = moved;
  }
  for (int side = Left; side <= Right; side++)
    if (header->child[side] == node)
      header->child[side] = orphan ? outermost(orphan, side) : parent;
  if (lostColor == Black)
    rebalance(orphan, parent, header);
  return node;
}
