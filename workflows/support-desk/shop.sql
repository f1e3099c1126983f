create table orders (id integer primary key, customer text, item text, total real, status text, refunded real default 0);
create table calendar (order_id integer primary key references orders, day text);

insert into orders (id, customer, item, total, status) values
    (1001, 'c-17', 'desk lamp', 30, 'delivered'),
    (1002, 'c-17', 'bookshelf', 120, 'ordered'),
    (1003, 'c-42', 'armchair', 340, 'delivered');
insert into calendar values (1002, '2030-03-04');
